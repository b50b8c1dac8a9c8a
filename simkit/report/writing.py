"""`write_report`, which selects and writes the report page for any input."""

from collections.abc import Sequence
from pathlib import Path
from typing import Unpack

from simkit.errors import SimkitError
from simkit.io.options import FormatOptions
from simkit.observers.analysis import FrameSelection
from simkit.observers.averaging.species import SpeciesIds, Split
from simkit.observers.dynamics.settings import DEFAULT_MIN_DEPTH, Clock, DynamicsSettings
from simkit.report.history_page import (
    build_dynamics_page,
    build_history_page,
    is_dynamics_directory,
)
from simkit.report.sections import ReportOptions
from simkit.storage.campaign_directory import CampaignFolder, is_campaign
from simkit.storage.outputs import HTML_PAGE, guard_outputs


def write_report(
    files: str | Path | Sequence[str | Path],
    output: str | Path,
    *,
    top: str | Path | None = None,
    beads: int | None = None,
    select: str | None = None,
    frames: slice | None = None,
    bridge: int = 0,
    min_depth: float | None = None,
    clock: Clock | None = None,
    dt: float | None = None,
    discard: float = 0.0,
    remove_drift: bool | None = None,
    split: Split = "kind",
    species: SpeciesIds | None = None,
    segment: int | None = None,
    view: int | None = None,
    threads: int | None = None,
    **format_options: Unpack[FormatOptions],
) -> None:
    """Write a self-contained HTML report.

    Args:
        files: A run directory, a campaign directory, trajectory files, or the output directory of
            `simkit dynamics`, optionally followed by its trajectory.
        output: The path of the page, ending in .html or .htm.
        top: A file that gives the bonds of a trajectory.
        beads: The number of consecutive points per ring, for files without bonds.
        select: An MDAnalysis selection of the atoms to analyse.
        frames: The frames to analyse. Default: all.
        bridge: The longest gap in a threading, in frames, that does not end it.
        min_depth: The depth, in bonds, at which a threading is deep. Default: 3. If it is given,
            shallower threadings are also left out of the 3-D view and the unbiased pair.
        clock: The time axis: "time", "step" or "frame". Default: the first that is known.
        dt: The time per unit of `clock`.
        discard: The initial time to leave out of the statistics over time.
        remove_drift: Whether g3 is in the centre-of-mass frame, as in `threading_dynamics`.
        split: How chains are grouped: "kind", "length" or "species".
        species: The chain ids of each named species.
        segment: The segment of a run whose step counter was reset. Default: the last.
        view: The index of the frame in the 3-D view. Default: the last that has a threading.
        threads: The number of threads. Default: all available cores.
        **format_options: `linear`, `atom_style`, `columns` and `first_axis`, as in `simkit.load`.

    Raises:
        SimkitError: If an input cannot be read, `output` is not an HTML path in an existing
            directory, `view` is out of range, or an option does not apply to the input.
    """
    files, output = [files] if isinstance(files, str | Path) else files, Path(output)
    depth = DEFAULT_MIN_DEPTH if min_depth is None else min_depth
    settings = DynamicsSettings(
        bridge, depth, clock, dt, discard, remove_drift, split, species, segment
    )
    options = ReportOptions(settings, min_depth or 0.0, view, threads)
    with guard_outputs((output, HTML_PAGE), inputs=[*files, top]):
        if not any(map(is_campaign, files)):
            build_page = (
                build_dynamics_page if is_dynamics_directory(Path(files[0])) else build_history_page
            )
            selection = FrameSelection(files, top, beads, select, frames, format_options)
            page = build_page(selection, options)
        elif len(files) > 1 or top or beads or select or format_options or frames or clock or dt:
            raise SimkitError(
                "a campaign must be the only input, and does not accept `top=`, `beads=`, "
                "`select=`, other options of file formats, `frames=`, `clock=` or `dt=`"
            )
        else:
            from simkit.report.campaign_page import build_campaign_page

            page = build_campaign_page(CampaignFolder(files[0]), options)
        page.write_html(output)
