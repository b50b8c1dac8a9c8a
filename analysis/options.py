"""The options that both studies take."""

import argparse
from collections.abc import Iterable
from pathlib import Path


def parse_study_options(
    parser: argparse.ArgumentParser, name: str, scales: Iterable[str], subdirectories: Iterable[str]
) -> argparse.Namespace:
    """Parse a study's own options with those of every study, and create its `directory`."""
    parser.add_argument("--scale", choices=list(scales), default="quick")
    parser.add_argument("--folder", dest="directory", type=Path, help=f"default: {name}-SCALE")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--threads", type=int)
    options = parser.parse_args()
    options.directory = options.directory or Path(f"{name}-{options.scale}")
    for subdirectory in subdirectories:
        (options.directory / subdirectory).mkdir(parents=True, exist_ok=True)
    return options
