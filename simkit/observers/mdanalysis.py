"""The observers as MDAnalysis analysis classes."""

import pickle
from collections.abc import Callable
from dataclasses import fields
from typing import Any

import numpy as np
import pandas as pd
from MDAnalysis.analysis.backends import BackendBase
from MDAnalysis.analysis.base import AnalysisBase
from MDAnalysis.analysis.results import Results, ResultsGroup
from MDAnalysis.core.groups import UpdatingAtomGroup

from simkit.errors import SimkitError
from simkit.io.chain_builder import CONFIRMING_FRAMES, ChainBuilder
from simkit.io.options import ReadOptions
from simkit.io.snapshot import Snapshot
from simkit.io.trajectory import add_error_context
from simkit.io.universe import add_universe_topology, read_current_snapshot
from simkit.observers.base import Observer, concatenate_observations
from simkit.observers.entanglements import EntanglementObserver
from simkit.observers.knots import KnotObserver
from simkit.observers.structure import StructureObserver
from simkit.observers.threading import ThreadingObserver
from simkit.observers.writhe import LinkingObserver, WritheObserver


class DaskCluster(BackendBase):
    """A back end that runs on a `distributed.Client`'s workers, which must see the same files.

    MDAnalysis's own `"dask"` back end starts local processes and ignores any cluster.

    Args:
        client: A connected `distributed.Client`.
    """

    def __init__(self, client: Any) -> None:
        self._client = client
        super().__init__(n_workers=len(client.nthreads()))

    def apply(self, func: Callable[..., Any], computations: list[Any]) -> list[Any]:
        """Apply `func` to each of `computations` on the cluster.

        Args:
            func: The picklable function that analyses one block of frames.
            computations: The argument of each call.

        Returns:
            The results, in the order of `computations`.
        """
        # Workers may run tasks on several threads, and each task needs a reader of its own.
        pickled = pickle.dumps(func)
        futures = [
            self._client.submit(_call_pickled, pickled, part, pure=False) for part in computations
        ]
        return self._client.gather(futures)


class ObserverAnalysis(AnalysisBase):
    """An MDAnalysis analysis that applies any observer to a Universe or an AtomGroup.

    Chains are found as `simkit.load` finds them. After `run()`, `results` has a DataFrame for each
    of the observer's tables, with the columns `frame` and `step` first.

    Args:
        atoms: A Universe or a static AtomGroup.
        observer: The observer to apply to each frame.
        beads: The number of consecutive atoms in each chain, as in `simkit.load`.
        linear: Whether no chain is a ring, as in `simkit.load`.
        threads: The threads of each process. None uses every core in a serial run, and one thread
            in a parallel run.
        verbose: Whether to show MDAnalysis's progress bar.

    Raises:
        SimkitError: If `atoms` is empty, is an updating selection, or does not determine chains.
    """

    _analysis_algorithm_is_parallelizable = True

    def __init__(
        self,
        atoms: Any,
        observer: Observer,
        *,
        beads: int | None = None,
        linear: bool = False,
        threads: int | None = None,
        verbose: bool = False,
    ) -> None:
        options = ReadOptions(beads, linear=linear)
        if not hasattr(atoms, "universe"):
            raise SimkitError(
                f"this needs a Universe or an AtomGroup, not a {type(atoms).__name__}"
            )
        if isinstance(atoms, UpdatingAtomGroup):
            raise SimkitError(
                "the AtomGroup is updating, but chains must keep their atoms in every frame; "
                "select without updating=True, and filter the resulting tables by frame"
            )
        universe = atoms.universe
        reader = universe.trajectory
        super().__init__(reader, verbose=verbose)
        self._observer, self._threads, self._is_parallel = observer, threads, False
        selected = np.zeros(len(universe.atoms), bool)
        selected[atoms.atoms.indices] = True
        if not selected.any():
            raise SimkitError("the AtomGroup is empty")
        current_index = reader.ts.frame

        def read_snapshot(index: int) -> Snapshot:
            reader[index]  # A slice would rewind, and so undo a user's edits to a single frame.
            return read_current_snapshot(reader)

        first = add_universe_topology(universe, read_snapshot(0))
        later = (read_snapshot(index) for index in CONFIRMING_FRAMES if index < len(reader))
        try:
            mask = None if selected.all() else selected
            self._chain_builder = ChainBuilder(first, first, options, mask, later)
        finally:
            reader[current_index]

    @classmethod
    def get_supported_backends(cls) -> tuple[Any, ...]:
        """Return the names of the built-in MDAnalysis back ends that this analysis supports."""
        return "serial", "multiprocessing", "dask"

    def _configure_backend(self, backend: Any, n_workers: int, **options: Any) -> Any:
        self._is_parallel = n_workers > 1
        if isinstance(backend, DaskCluster):
            return backend
        return super()._configure_backend(backend, n_workers, **options)

    def _prepare(self) -> None:
        self.results = Results(parts=[])

    def _single_frame(self) -> None:
        index, threads = self._ts.frame, self._threads or (1 if self._is_parallel else None)
        with add_error_context(f"frame {index}"):
            frame = self._chain_builder.build_frame(read_current_snapshot(self._trajectory))
            self.results.parts.append(
                (index, frame.step, self._observer.observe_validated(frame, threads))
            )

    def _get_aggregator(self) -> ResultsGroup:
        return ResultsGroup({"parts": ResultsGroup.flatten_sequence})

    def _conclude(self) -> None:
        if not self.results.parts:
            raise SimkitError("there is no frame to analyse")
        indices, steps, observations = zip(*self.results.parts, strict=True)
        labels = {"frame": np.array(indices), "step": pd.array(steps, dtype="Int64")}
        self.results = Results(concatenate_observations(observations, labels))


class Threading(ObserverAnalysis):
    """The threading analysis: `results.threading`, `results.areas` and `results.piercings`.

    Args:
        atoms: A Universe or a static AtomGroup.
        **options: The keywords of `ObserverAnalysis`, and the fields of `ThreadingObserver`.

    Raises:
        SimkitError: If an option is invalid, or `atoms` does not determine chains.
    """

    def __init__(self, atoms: Any, **options: Any) -> None:
        observer = ThreadingObserver(**_pop_fields(ThreadingObserver, options))
        super().__init__(atoms, observer, **options)


class Writhe(ObserverAnalysis):
    """The writhe and average crossing number of each chain, in `results.writhe`.

    Args:
        atoms: A Universe or a static AtomGroup.
        **options: The keywords of `ObserverAnalysis`.

    Raises:
        SimkitError: If `atoms` does not determine chains.
    """

    def __init__(self, atoms: Any, **options: Any) -> None:
        super().__init__(atoms, WritheObserver(), **options)


class Linking(ObserverAnalysis):
    """The nonzero linking numbers of pairs of rings, in `results.linking`.

    Args:
        atoms: A Universe or a static AtomGroup.
        **options: The keywords of `ObserverAnalysis`.

    Raises:
        SimkitError: If `atoms` does not determine chains.
    """

    def __init__(self, atoms: Any, **options: Any) -> None:
        super().__init__(atoms, LinkingObserver(), **options)


class Knots(ObserverAnalysis):
    """The knot type of each chain, in `results.knots`.

    Args:
        atoms: A Universe or a static AtomGroup.
        **options: The keywords of `ObserverAnalysis`, and the fields of `KnotObserver`.

    Raises:
        SimkitError: If an option is invalid, or `atoms` does not determine chains.
    """

    def __init__(self, atoms: Any, **options: Any) -> None:
        super().__init__(atoms, KnotObserver(**_pop_fields(KnotObserver, options)), **options)


class Entanglements(ObserverAnalysis):
    """The primitive paths, in `results.entanglements`, `results.kinks` and `results.holders`.

    Args:
        atoms: A Universe or a static AtomGroup.
        **options: The keywords of `ObserverAnalysis`, and the fields of `EntanglementObserver`.

    Raises:
        SimkitError: If `atoms` does not determine chains.
    """

    def __init__(self, atoms: Any, **options: Any) -> None:
        observer = EntanglementObserver(**_pop_fields(EntanglementObserver, options))
        super().__init__(atoms, observer, **options)


class Structure(ObserverAnalysis):
    """The tables of `StructureObserver` for each frame; `average_structure(results)` averages them.

    Args:
        atoms: A Universe or an AtomGroup.
        **options: The options of `StructureObserver` and of `ObserverAnalysis`.
    """

    def __init__(self, atoms: Any, **options: Any) -> None:
        observer = StructureObserver(**_pop_fields(StructureObserver, options))
        super().__init__(atoms, observer, **options)


def _pop_fields(observer_class: type[Any], options: dict[str, Any]) -> dict[str, Any]:
    """Remove and return the `options` that are fields of the dataclass `observer_class`."""
    return {f.name: options.pop(f.name) for f in fields(observer_class) if f.name in options}


def _call_pickled(pickled_function: bytes, argument: Any) -> Any:
    return pickle.loads(pickled_function)(argument)
