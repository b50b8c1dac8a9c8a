"""Fixtures for the plug-in tests."""

import signal

import pytest


@pytest.fixture
def send_sigint():
    """Return a function that acts as Ctrl-C, and check that the handler is restored."""
    previous_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield lambda: signal.raise_signal(signal.SIGINT)
    assert signal.signal(signal.SIGINT, previous_handler) is signal.default_int_handler
