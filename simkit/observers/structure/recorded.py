"""The rows that a run recorded, read part by part."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from simkit.observers.analysis import check_frame_count
from simkit.storage.run_directory import RunFolder


def iterate_recorded_rows(
    run: RunFolder, name: str, frames: slice | None
) -> Iterator[pd.DataFrame]:
    """Yield the parts of the table `name`, which has rows at every observed step.

    `frames` is a slice of the observations.
    """
    table = run.get_table_parts(name)
    if frames is None:
        yield from table.iterate_parts()
        return
    counts = [part["step"].nunique() for part in table.iterate_parts(["step"])]
    is_selected = np.zeros(sum(counts), bool)
    is_selected[frames] = True
    check_frame_count(int(is_selected.sum()), frames)
    selections = np.split(is_selected, np.cumsum(counts)[:-1])
    for part, selection in zip(table.iterate_parts(), selections, strict=True):
        if selection.any():
            yield part[selection[pd.factorize(part["step"])[0]]]
