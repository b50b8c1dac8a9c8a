"""The scripts in analysis/."""

from importlib import import_module
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).parents[2]


@pytest.mark.parametrize(
    ("name", "class_name"), [("knots", "Study"), ("threading", "ThreadingStudy")]
)
def test_study_parses_options_and_creates_directory(name, class_name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(CHECKOUT)
    monkeypatch.setattr("sys.argv", ["figure2.py", "--scale", "paper", "--threads", "3"])
    module = import_module(f"analysis.{name}.study")
    study = getattr(module, class_name).from_command_line(None)
    assert (study.scale, study.device, study.threads) == (module.SCALES["paper"], "cpu", 3)
    assert study.directory == Path(f"{name}-paper") and (study.directory / "models").is_dir()
