"""The pressure tensor and its autocorrelation, from LAMMPS's `fix ave/correlate/long`."""

import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from simkit.observers import Observed
from simkit.systems.stress import COMPONENT_WEIGHTS, TENSOR_COLUMNS, StressSampling

_GLOBAL_STYLE, _VECTOR_TYPE = 0, 1


class StressReader:
    """Prepares `lmp` for the fragment stress.lmp, and reads what its fixes accumulate.

    Args:
        lmp: The `lammps` object, whose step counter is set to `first_step`.
        sampling: The intervals in steps.
        first_step: The number of production steps before this engine started.
    """

    def __init__(self, lmp: Any, sampling: StressSampling, first_step: int) -> None:
        self._lmp, self._sampling, self._first_step = lmp, sampling, first_step
        self._directory = tempfile.TemporaryDirectory(prefix="simkit-")
        self._path = Path(self._directory.name, "correlation.txt")
        self._lags, self._levels = sampling.list_engine_lags()
        self._previous_totals = np.zeros((2, len(self._lags)))
        lmp.command(f"reset_timestep {first_step}")
        lmp.command(f"variable stress_every index {sampling.every}")
        lmp.command(f"variable stress_sample index {sampling.sample_every}")
        lmp.command(f"variable stress_levels index {self._levels[-1] + 2}")
        lmp.command(f'variable stress_file index """{self._path}"""')

    def read_tables(self) -> Observed:
        """Read the rows of the interval that ends now. An incomplete interval gives none."""
        lmp, sampling = self._lmp, self._sampling
        step = lmp.extract_global("ntimestep")
        if step - sampling.every < self._first_step or lmp.extract_setting("world_rank") > 0:
            return {}
        means = {
            name: np.array([lmp.extract_fix("stress_mean", _GLOBAL_STYLE, _VECTOR_TYPE, index)])
            for index, name in enumerate(TENSOR_COLUMNS)
        }
        # The file has means since the start, for as many lags as have samples so far.
        products = np.loadtxt(self._path, ndmin=2)[: len(self._lags), 1:] @ COMPONENT_WEIGHTS
        lags, levels = self._lags[: len(products)], self._levels[: len(products)]
        sample_count = (step - self._first_step) // sampling.sample_every + 1
        counts = (sample_count >> levels) - (lags >> levels)
        totals = np.array([products * counts, counts])
        sums, samples = totals - self._previous_totals[:, : len(lags)]
        self._previous_totals[:, : len(lags)] = totals
        correlation = {
            "lag_steps": lags * sampling.sample_every,
            "product_sum": sums,
            "samples": samples.astype(np.int64),
        }
        return {"stress": means, "stress_correlation": correlation}

    def close(self) -> None:
        """Remove the correlator's file."""
        self._directory.cleanup()
