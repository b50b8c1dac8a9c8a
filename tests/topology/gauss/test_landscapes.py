import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import simkit
from helpers.ring_shapes import make_circle, make_random_ring, make_rotation


def compute_landscape_values(frame, **options):
    table = simkit.find_landscapes(frame, **options)
    return np.concatenate([*table.w1, *table.w2])


def make_coil(n, turns, handedness):
    angle = np.linspace(0, 2 * np.pi, n, endpoint=False)
    radius = 30 + 3 * np.cos(turns * angle)
    height = 3 * handedness * np.sin(turns * angle)
    return np.c_[radius * np.cos(angle), radius * np.sin(angle), height]


def make_spool(n, turns):
    """Build parallel turns, whose far-field errors all have the same sign."""
    angle = np.linspace(0, 2 * np.pi, n, endpoint=False)
    radius = n / turns / 2 / np.pi + 3 * np.cos(angle)
    return np.c_[radius * np.cos(turns * angle), radius * np.sin(turns * angle), 3 * np.sin(angle)]


RNG = np.random.default_rng(0)
FRAMES = {
    "walks": simkit.Frame([make_random_ring(RNG, n) + n / 999 for n in (900, 513, 64, 3)], 25),
    "blend": simkit.Frame(
        [make_random_ring(RNG, 700) + 1e5], linear=[make_random_ring(RNG, 600) + 1e5]
    ),
    "circles": simkit.Frame([make_circle(800, 130), make_circle(700, 110, (90, 0, 0), "zx")]),
    "coils": simkit.Frame([make_coil(900, 30, 1), make_coil(800, 20, -1) @ make_rotation(0) * 0.6]),
    "spool": simkit.Frame([make_spool(3000, 40), make_circle(500, 80, (80, 0, 0), "zx")]),
    "repeats": simkit.Frame([make_random_ring(RNG, 200).repeat(3, axis=0) + k for k in range(2)]),
}


@pytest.mark.parametrize("tolerance", [1e-1, 1e-2, 1e-3, 1e-4])
@pytest.mark.parametrize("name", FRAMES)
def test_far_field_error_is_within_tolerance(name, tolerance):
    error = np.abs(
        compute_landscape_values(FRAMES[name], tolerance=tolerance)
        - compute_landscape_values(FRAMES[name])
    )
    assert 0 < error.max() < tolerance


@pytest.mark.parametrize("options", [{"dtype": "float32"}, {"tolerance": 1e-2}])
def test_uneven_bonds_use_double_precision(options):
    square = 5000 * np.array([(-0.5, 0, 0), (0.5, 0, 0), (0.5, 1, 0), (-0.5, 1, 0)])
    frame = simkit.Frame(
        [square @ make_rotation(0), make_circle(50, plane="yz") @ make_rotation(0)]
    )
    (row,) = simkit.find_landscapes(frame, **options).itertuples()
    assert (row.w1.sum(), row.w2.sum()) == pytest.approx((1, 1), abs=1e-5)
    assert row.w1.dtype == options.get("dtype", "float64")


def test_far_field_is_independent_of_thread_count():
    serial, threaded = (
        compute_landscape_values(FRAMES["walks"], tolerance=1e-3, threads=threads)
        for threads in (1, 2)
    )
    np.testing.assert_array_equal(serial, threaded)


def test_command_stores_each_landscape(cli, tmp_path):
    rings = np.array([make_circle(30), make_circle(30, centre=(1, 0, 0), plane="zx")])
    np.save(tmp_path / "hopf.npy", rings)
    assert cli("landscape", tmp_path / "hopf.npy", "-o", tmp_path / "out.parquet").code == 0
    (row,) = pd.read_parquet(tmp_path / "out.parquet").itertuples()
    np.testing.assert_allclose((row.w1, row.w2), simkit.writhe_landscape(*rings), atol=1e-6)


GPU_SCRIPT = """
import numpy as np, simkit
from numpy.testing import assert_allclose
a, b, line = (np.random.default_rng(n).normal(size=(n, 3)).cumsum(0) + 1e4 for n in (7, 140, 5))
frame = simkit.Frame([a, b[:12]], 40, linear=[line + 40])
for dtype, error in ((np.float64, 1e-11), (np.float32, 1e-4)):
    cpu, gpu = (simkit.find_landscapes(frame, dtype=dtype, device=d) for d in ("cpu", "cuda"))
    assert len(cpu) == 3 and cpu.image_x.any()
    assert_allclose(np.hstack([*gpu.w1, *gpu.w2]), np.hstack([*cpu.w1, *cpu.w2]), atol=error)
for curves in ((a, b), (a, None), (a, None, False)):
    gpu = simkit.writhe_matrix(*curves, device="cuda")
    assert_allclose(gpu, simkit.writhe_matrix(*curves), atol=1e-11)
gpu = simkit.writhe_landscape(a, line, device="cuda")
assert_allclose(np.hstack(gpu), np.hstack(simkit.writhe_landscape(a, line)), atol=1e-11)
"""


def test_gpu_kernel_matches_cpu():
    """Run on a GPU if there is one, and otherwise in numba's simulator."""
    from numba import cuda

    simulate = {} if cuda.is_available() else {"NUMBA_ENABLE_CUDASIM": "1"}
    subprocess.run([sys.executable, "-c", GPU_SCRIPT], env=os.environ | simulate, check=True)
    if simulate:
        with pytest.raises(simkit.SimkitError, match="needs an NVIDIA GPU"):
            simkit.writhe_matrix(make_circle(9), device="cuda")
