"""The names of the files in run directories and campaign directories."""

from pathlib import Path

RECORD_FILE = "run.json"
STATUS_FILE = "status.json"
CONFIG_FILE = "config.toml"
CHECKPOINT_FILE = "checkpoint.npz"
START_FILE = "start.data"
LAST_GOOD_FILE = "last_good.data"
LOCK_FILE = ".lock"
TRAJECTORY_DIRECTORY = "trajectory"
TABLES_DIRECTORY = "tables"
SUPERSEDED_DIRECTORY = "superseded"

MANIFEST_FILE = "campaign.json"
RUNS_DIRECTORY = "runs"
ATTEMPTS_DIRECTORY = "attempts"
SLURM_DIRECTORY = "slurm"

# For the file that marks each kind of directory, the entries that only simkit may write.
_RESERVED_ENTRIES = {
    RECORD_FILE: {
        RECORD_FILE,
        STATUS_FILE,
        CONFIG_FILE,
        CHECKPOINT_FILE,
        START_FILE,
        LAST_GOOD_FILE,
        LOCK_FILE,
        TRAJECTORY_DIRECTORY,
        TABLES_DIRECTORY,
        SUPERSEDED_DIRECTORY,
    },
    MANIFEST_FILE: {MANIFEST_FILE, LOCK_FILE, ATTEMPTS_DIRECTORY, SLURM_DIRECTORY},
}


def find_owning_directory(path: Path) -> Path | None:
    """Return the run or campaign directory whose stored record includes `path`, if any.

    Other files, such as a report, may be saved in such a directory. `path` need not exist.
    """
    resolved = path.resolve()
    for entry in (resolved, *resolved.parents):
        for marker, reserved_entries in _RESERVED_ENTRIES.items():
            if entry.name in reserved_entries and (entry.parent / marker).is_file():
                return entry.parent
    return None
