"""A small campaign that many tests read."""

import pytest

from helpers.campaigns import SMALL, SPECIAL_CHARACTERS
from simkit.runs.campaign import run_campaign


@pytest.fixture(scope="session")
def finished_campaign(tmp_path_factory):
    """Run the campaign once per session. Tests must not modify it."""
    return run_campaign(
        SMALL, tmp_path_factory.mktemp("campaign") / SPECIAL_CHARACTERS, {"jobs.workers": 1}
    )
