"""Each analysis command with ten times the rings, the beads or the frames: CPU time and memory.

Each runs on one thread in a new process. The time excludes start-up; the memory includes it.
"""

import contextlib
import subprocess
import sys
import tempfile

from walks import generate_random_frames, write_system

# Rings, beads and frames, at the density of a melt.
SIZES = {
    "200 x 200, 2 frames": (200, 200, 2),
    "10 times the rings": (2000, 200, 2),
    "10 times the beads": (200, 2000, 2),
    "10 times the frames": (200, 200, 20),
}
COMMANDS = ("threading", "writhe", "linking", "knots", "landscape")
# Random walks of 2,000 overlap so much that their landscapes have 2·10¹¹ terms.
SKIPPED_CASE = ("landscape", "10 times the beads")
MEASUREMENT_SCRIPT = """
import contextlib, pathlib, re, sys, time
from simkit.cli import main
for name in ("small", sys.argv[2]):
    start = time.process_time()
    with contextlib.suppress(SystemExit):
        main([sys.argv[1], f"{name}.dump", f"--top={name}.data", "--threads=1", "-o", "o.parquet"])
    pathlib.Path("o.parquet").unlink()
peak = re.search(r"VmHWM:\\s*(\\d+)", pathlib.Path("/proc/self/status").read_text())[1]
print(f"{time.process_time() - start:.2f} s, {int(peak) / 1024:.0f} MiB")
"""


def measure_command(command: str, name: str) -> str:
    arguments = [sys.executable, "-c", MEASUREMENT_SCRIPT, command, name]
    return subprocess.run(
        arguments, check=True, capture_output=True, text=True
    ).stdout.splitlines()[-1]


def main() -> None:
    write_system("small", generate_random_frames([200] * 10, [], 0.85, 0, 1))
    for label, (rings, beads, frames) in SIZES.items():
        write_system(label, generate_random_frames([beads] * rings, [], 0.85, 0, frames))
    print("| Command |", " | ".join(SIZES), "|")
    for command in COMMANDS:
        measure_command(command, "small")  # Compiling would count as memory.
        cells = [
            "" if (command, label) == SKIPPED_CASE else measure_command(command, label)
            for label in SIZES
        ]
        print(f"| `{command}` |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        main()
