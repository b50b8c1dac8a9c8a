"""The interface of all observers."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence

import pandas as pd

from simkit.columns import Columns, as_table, concatenate_tables, validate_table
from simkit.errors import SimkitError
from simkit.frame import Frame

#: DataFrames by table name.
type Tables = dict[str, pd.DataFrame]
#: The tables of one frame by name, each a DataFrame or a dict of arrays.
type Observed = Mapping[str, Columns]


class Observer(ABC):
    """A stateless conversion of one frame to rows of named tables.

    Observers are frozen dataclasses whose fields are their options, so they can be pickled and
    their `repr` identifies the computation. A frame gives the same rows on any number of threads,
    during a simulation or afterwards.
    """

    @abstractmethod
    def observe(self, frame: Frame, threads: int | None = None) -> Observed:
        """Compute the tables of one frame.

        Args:
            frame: The frame to observe.
            threads: The number of threads. None uses every available core.

        Returns:
            Each table by name, the main table first, as a DataFrame or a dict of 1-D arrays of
            equal length. An empty table keeps its columns.

        Raises:
            SimkitError: If the frame is not valid input for this observer.
        """

    def observe_validated(self, frame: Frame, threads: int | None = None) -> Observed:
        """Call `observe`, then validate and copy its tables so that they can be buffered.

        Args:
            frame: The frame to observe.
            threads: The number of threads. None uses every available core.

        Returns:
            Copies of the tables of `observe`.

        Raises:
            SimkitError: If a table is malformed or has the reserved column `frame` or `step`.
        """
        tables = {
            name: validate_table(table) for name, table in self.observe(frame, threads).items()
        }
        for name, table in tables.items():
            if "frame" in table or "step" in table:
                raise SimkitError(f"the table {name} has a column frame or step, which simkit adds")
        return tables

    def tables(self, frame: Frame, threads: int | None = None) -> Tables:
        """Call `observe` and convert its tables to DataFrames.

        Args:
            frame: The frame to observe.
            threads: The number of threads. None uses every available core.

        Returns:
            Each DataFrame by name, the main table first.

        Raises:
            SimkitError: If the frame is not valid input for this observer.
        """
        return {name: as_table(table) for name, table in self.observe(frame, threads).items()}


def concatenate_observations(parts: Sequence[Observed], labels: Columns | None = None) -> Tables:
    """Concatenate each table over `parts`, prefixing the rows of part k with row k of `labels`."""
    return {name: concatenate_tables([part[name] for part in parts], labels) for name in parts[0]}
