"""Ctrl-C during compiled code that calls back into Python."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any


@contextmanager
def defer_keyboard_interrupt(store_error: Callable[[BaseException], None]) -> Iterator[None]:
    """Pass the exception of the first Ctrl-C within the block to `store_error`.

    Otherwise Python raises it on entering a callback, before any `try`, and the compiled caller
    discards it.
    """
    previous_handler: Any = signal.getsignal(signal.SIGINT)
    if not callable(previous_handler) or threading.current_thread() is not threading.main_thread():
        yield
        return

    def handle_signal(*arguments: Any) -> None:
        try:
            previous_handler(*arguments)
        except BaseException as error:
            signal.signal(signal.SIGINT, previous_handler)
            store_error(error)

    signal.signal(signal.SIGINT, handle_signal)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, previous_handler)
