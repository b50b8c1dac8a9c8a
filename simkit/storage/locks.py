"""Locks between processes, which a killed process releases on any file system.

Where the file system has `flock`, the kernel releases the lock. Elsewhere, as on many cluster file
systems, the holder renews a lease file, and the lease expires when the renewals stop.
"""

import errno
import logging
import time
from contextlib import suppress
from pathlib import Path

import filelock

LEASE_SECONDS = 30.0
_RENEWALS_PER_LEASE = 15
_NO_FLOCK_ERRNOS = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP)
_logger = logging.getLogger("simkit")


class PathLock:
    """An exclusive lock on the file `path`, which is created if necessary."""

    def __init__(self, path: Path) -> None:
        self.path = path.absolute()
        self._lease_path = self.path.with_name(f"{path.name}.lease")
        self._lock: filelock.BaseFileLock | None = None

    def acquire(self, timeout: float = 0.0) -> bool:
        """Try to take the lock for `timeout` seconds (forever if negative); return the success.

        The lease of a process that was killed on another node takes `LEASE_SECONDS` to expire,
        and this call waits for that.
        """
        try:
            return self._acquire_flock(timeout)
        except OSError as error:
            if error.errno not in _NO_FLOCK_ERRNOS:
                raise
        return self._acquire_lease(timeout)

    def release(self, remove_file: bool = False) -> None:
        """Release the lock if this object holds it, and optionally delete the lock file."""
        if self._lock is not None:
            if remove_file:
                self.path.unlink(missing_ok=True)
            self._lock.release()
            self._lock = None

    def close(self) -> None:
        """Release the lock, as `contextlib.closing` requires."""
        self.release()

    def is_lost(self) -> bool:
        """Return whether another process took over the lease while this one was suspended."""
        if not isinstance(self._lock, filelock.SoftFileLease):
            return False
        with suppress(FileNotFoundError):
            return str(self._lock.token) not in self._lease_path.read_text("utf-8")
        return True

    def is_locked(self) -> bool:
        """Return whether any live process holds the lock, without waiting.

        Raises:
            PermissionError: If the lock file belongs to another user and cannot be tested.
        """
        probe = PathLock(self.path)
        try:
            if time.time() - (self._read_renewal_time() or 0.0) < LEASE_SECONDS:
                # This succeeds at once if the holder was on this node and has died.
                return not probe._try_acquire(self._create_lease(), 0.0)
            return self.path.exists() and not probe._acquire_flock(0.0)
        except OSError as error:
            if error.errno not in _NO_FLOCK_ERRNOS:
                raise
            return False
        finally:
            probe.release()

    def _acquire_flock(self, timeout: float) -> bool:
        lock = filelock.FileLock(self.path, thread_local=False, fallback_to_soft=False)
        return self._try_acquire(lock, timeout)

    def _create_lease(self) -> filelock.SoftFileLease:
        return filelock.SoftFileLease(
            self._lease_path,
            lease_duration=LEASE_SECONDS,
            heartbeat_interval=LEASE_SECONDS / _RENEWALS_PER_LEASE,
            thread_local=False,
        )

    def _acquire_lease(self, timeout: float) -> bool:
        lease = self._create_lease()
        if self._try_acquire(lease, timeout):
            return True
        _logger.info("waiting up to %g s for the lock %s to expire", LEASE_SECONDS, self.path)
        renewal_time = self._read_renewal_time()
        deadline = time.monotonic() + 2 * LEASE_SECONDS
        # A renewal proves that the holder is alive, whatever the two nodes' clocks show.
        while self._read_renewal_time() in (renewal_time, None) and time.monotonic() < deadline:
            if self._try_acquire(lease, LEASE_SECONDS / _RENEWALS_PER_LEASE):
                return True
        return False

    def _try_acquire(self, lock: filelock.BaseFileLock, timeout: float) -> bool:
        try:
            lock.acquire(timeout=timeout)
        except filelock.Timeout:
            return False
        self._lock = lock
        return True

    def _read_renewal_time(self) -> float | None:
        try:
            return self._lease_path.stat().st_mtime
        except FileNotFoundError:
            return None
