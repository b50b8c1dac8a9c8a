#!/usr/bin/env bash
# Do the main job, in an empty directory, with the simkit on the PATH. Each of the extras must work,
# and what needs any other must say so. It expects no GPU, and no LAMMPS but the extra's.
#     scripts/use_install.sh [EXTRAS]
set -euo pipefail
extras=${1:-} scripts=$(dirname "$0")

# expect_error PATTERN COMMAND...: the command fails, and its error is one line that matches.
expect_error() {
    if "${@:2}" 2> refusal.txt; then echo "unexpected success: ${*:2}" >&2 && exit 1; fi
    sed '/^note: /d' refusal.txt | tee error.txt
    [[ $(wc -l < error.txt) == 1 ]]
    grep -q "^error: .*$1" error.txt
}

simkit init decks
for name in quickstart pair_short data_short campaign; do simkit init $name; done
test -s lammps_inputs/pair.lmp

# Two first uses at once, which compile into one cache.
simkit threading catenane.data -o first.csv &
simkit threading catenane.data -o second.csv
wait $!
cmp first.csv second.csv

simkit run quickstart.toml -o run
simkit threading run -o threading.csv
simkit knots run --frames=-1
simkit report run -o report.html
test -s run/threading.png -a "$(wc -l < threading.csv)" -gt 1

if [[ $extras == *ml* ]]; then
    simkit threading run --frames=-1 --method cnn -o cnn.csv
    test "$(wc -l < cnn.csv)" -gt 1
else
    expect_error '\[ml\]' simkit threading run --frames=-1 --method cnn
fi

if [[ $extras == *lammps* ]]; then
    simkit run data_short.toml -o serial --engine lammps
    mpirun -n 2 simkit run data_short.toml -o parallel --engine lammps
    grep '2 ranks' parallel/run.json
else
    expect_error 'extra `lammps`' simkit run data_short.toml --engine lammps
fi

submit=(simkit campaign run campaign.toml -o sweep --scheduler slurm
    --set sweep.replicas=1 --set 'sweep.system.separation=[2]')
if [[ $extras == *cluster* ]]; then
    python - <<'PYTHON'
import MDAnalysis
from distributed import Client
from simkit.observers.mdanalysis import DaskCluster, Linking

universe = MDAnalysis.Universe("catenane.data", atom_style="id resid type x y z")
universe.load_new(universe.atoms.positions[None].repeat(4, axis=0))
with Client(processes=False, n_workers=2, dashboard_address="127.0.0.1:0") as client:
    links = Linking(universe).run(backend=DaskCluster(client), n_parts=2).results.linking
assert len(links) == 4 and links.equals(Linking(universe).run().results.linking)
print("Dask gives the serial result")
PYTHON
    if [[ $EUID == 0 && -x /usr/sbin/slurmctld ]]; then
        "$scripts/with_slurm.sh" timeout 300 \
            bash -ec '"$@"; while [[ $(squeue --noheader) ]]; do sleep 1; done' - "${submit[@]}"
        simkit campaign status sweep | grep '1 finished'
    else
        echo "submitit was not tried: scripts/with_slurm.sh needs root and Slurm"
    fi
else
    expect_error '\[cluster\]' "${submit[@]}"
fi

expect_error 'GPU.*\[gpu\]' simkit landscape catenane.data --device cuda
expect_error 'platform CUDA.*\[gpu\]' simkit run pair_short.toml --platform CUDA
if [[ $extras == *gpu* ]]; then
    python - <<'PYTHON'
from unittest.mock import patch

import openmm
from numba import cuda, types
from simkit.topology.gauss.gpu import _sum_bond_rows

h100 = (9, 0)
# numba asks the device which architecture the kernel's helpers are for, and there is none.
with patch("numba.cuda.dispatcher.get_current_device") as device:
    device().compute_capability = h100
    for real in types.float32, types.float64:
        reals, ints = real[::1], types.int64[::1]
        arguments = reals, ints, reals, ints, real, types.boolean, reals, real[:, ::1]
        assert ".target sm_90" in cuda.compile_ptx(_sum_bond_rows.py_func, arguments, cc=h100)[0]
assert "libOpenMMCUDA.so: libcuda.so" in str(openmm.Platform.getPluginLoadFailures())
print("the kernel compiles for an H100, and OpenMM's CUDA platform awaits the driver")
PYTHON
fi
