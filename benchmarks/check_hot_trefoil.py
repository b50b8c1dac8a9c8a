"""A trefoil of 100 beads at T = 10 for 3,000 τ, under the defaults and with standard bonds.

python benchmarks/check_hot_trefoil.py [ENGINE] [REPLICAS]
"""

import sys
import tempfile
import warnings

from simkit.errors import SimkitError
from simkit.runs import load_config, run


def run_replica(engine: str, seed: int, model: dict[str, float]) -> str:
    config = load_config(
        {
            "system": {"kind": "knot", "knot": "3_1"},
            "model": {"temperature": 10, **model},
            "stages": {"equilibration": 0},
            "observe": {"knots": 4000, "thermo": 4000},
            "engine": engine,
            "seed": seed,
        }
    )
    config.stages.production = config.model.count_steps(3000)
    with tempfile.TemporaryDirectory() as scratch:
        try:
            directory = run(config, scratch, threads=1)
        except SimkitError as error:
            return str(error).split(";")[0]
        knots, thermo = directory.table("knots"), directory.table("thermo")
        return (
            f"{knots['knot'].value_counts().to_dict()} over {thermo['time'].max():.0f} τ, "
            f"T = {thermo['temperature'].mean():.2f}, bond = {thermo['bond_length'].mean():.3f}"
        )


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    engine = sys.argv[1] if len(sys.argv) > 1 else "auto"
    for seed in range(int(sys.argv[2]) if len(sys.argv) > 2 else 3):
        print(f"seed {seed}, defaults:", run_replica(engine, seed, {}), flush=True)
    print("standard bonds:", run_replica(engine, 0, {"bond_scale": 1}))
