"""What a test does when an optional program or the reference data is missing."""

import os

import pytest


def require_dependency(is_available, reason):
    """Skip the test unless `is_available`. Under CI=true, where a skip would hide it, fail."""
    if not is_available:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(reason)
