"""Locks on a file system without `flock`."""

import errno
import fcntl
import os
import socket
import sys

import pytest

from helpers.simulation import assert_run_complete, make_pair_config, wait_for_process
from simkit.errors import SimkitError
from simkit.runs import RunFolder, run
from simkit.storage import locks
from simkit.storage.locks import PathLock
from simkit.storage.run_writer import RunWriter

LEASE_SECONDS = 1.5
KILLED_RUN_SCRIPT = """
import fcntl, os
from simkit.runs import run
from simkit.storage import locks
def fail_flock(*arguments):
    raise OSError({errno}, "not supported")
fcntl.flock, locks.LEASE_SECONDS = fail_flock, {lease_seconds}
run({config}, "a.run", progress=lambda step, stage: step == 300 and os.kill(os.getpid(), 9))
"""


@pytest.fixture(autouse=True)
def flock_errno(request, monkeypatch):
    code = getattr(request, "param", errno.ENOSYS)

    def fail_flock(*arguments):
        raise OSError(code, "not supported")

    monkeypatch.setattr(fcntl, "flock", fail_flock)
    monkeypatch.setattr(locks, "LEASE_SECONDS", LEASE_SECONDS)
    return code


@pytest.mark.parametrize(
    "flock_errno", [errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP], indirect=True
)
def test_live_holder_excludes_second_lock(tmp_path):
    first, second = PathLock(tmp_path / "lock"), PathLock(tmp_path / "lock")
    assert first.acquire()
    assert second.is_locked()
    assert not second.acquire()
    first.release()
    assert not second.is_locked()
    assert second.acquire()
    second.release(remove_file=True)
    assert not list(tmp_path.iterdir())


def test_killed_run_resumes_on_another_node(tmp_path, flock_errno):
    config = make_pair_config(checkpoint_seconds=1e-9, guards={"topology": False})
    script = KILLED_RUN_SCRIPT.format(errno=flock_errno, lease_seconds=LEASE_SECONDS, config=config)
    code, output = wait_for_process(sys.executable, "-c", script, cwd=tmp_path)
    assert code == -9, output
    lease = tmp_path / "a.run" / ".lock.lease"
    holder = lease.read_text()
    assert socket.gethostname() in holder
    os.utime(lease)
    assert RunFolder(tmp_path / "a.run").status["state"] == "interrupted"
    lease.write_text(holder.replace(socket.gethostname(), "another-node"))
    assert RunFolder(tmp_path / "a.run").status["state"] == "running"
    os.utime(lease, (0, 0))
    assert RunFolder(tmp_path / "a.run").status["state"] == "interrupted"
    run(config, tmp_path / "a.run")
    assert_run_complete(tmp_path / "a.run", range(100, 501, 100))


def test_writer_that_lost_its_lease_writes_nothing(tmp_path):
    writer = RunWriter(tmp_path)
    (tmp_path / ".lock.lease").unlink()
    successor = RunWriter(tmp_path)
    with pytest.raises(SimkitError, match="took over"):
        writer.write_status({"state": "failed"})
    writer.close()
    successor.write_status({"state": "running"})
    successor.close()
