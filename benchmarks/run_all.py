"""Run every benchmark, or those named (`run_all.py threading knots`), each in its own process."""

import subprocess
import sys
from pathlib import Path

if __name__ == "__main__":
    directory = Path(__file__).parent
    scripts = [directory / f"bench_{name}.py" for name in sys.argv[1:]] or directory.glob(
        "bench_*.py"
    )
    failed = []
    for script in sorted(scripts):
        print(f"\n== {script.name}", flush=True)
        if subprocess.run([sys.executable, script], check=False).returncode:
            failed.append(script.name)
    sys.exit(f"failed: {', '.join(failed)}" if failed else 0)
