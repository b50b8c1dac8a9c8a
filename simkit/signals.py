"""Stopping a run at a checkpoint when a signal requests it."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from simkit.errors import SimkitError


class RunStopped(SimkitError):
    """The work stopped on request, at a checkpoint. The same call resumes it."""


@contextmanager
def stop_on_signals(stop: threading.Event) -> Iterator[None]:
    """Make SIGTERM and the first Ctrl-C set `stop` within the block, and do nothing else.

    Outside the main thread, where Python cannot install handlers, this has no effect.
    """

    def request_stop(signal_number: int, _: Any) -> None:
        stop.set()
        if signal_number == signal.SIGINT:
            signal.signal(signal_number, previous_handlers[signal_number])

    is_main_thread = threading.current_thread() is threading.main_thread()
    signal_numbers = (signal.SIGTERM, signal.SIGINT) if is_main_thread else ()
    previous_handlers: dict[int, Any] = {n: signal.signal(n, request_stop) for n in signal_numbers}
    try:
        yield
    finally:
        for signal_number, handler in previous_handlers.items():
            signal.signal(signal_number, signal.SIG_DFL if handler is None else handler)
