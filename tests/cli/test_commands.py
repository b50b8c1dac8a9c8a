"""Command lines that new users are likely to type."""

from pathlib import Path

from helpers.trajectory_files import format_dump, make_circle
from simkit.runs import RunFolder

EXAMPLES = Path(__file__).parents[2] / "examples"


def test_run_accepts_run_directory_as_configuration(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cli("init", "data_short", "-o", "inputs/data.toml")
    assert cli("run", "inputs/data.toml", "--set=stages.production=1000").code == 0
    Path("elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    result = cli("run", "../data.run", "--set=stages.production=2000", "--extend")
    assert result.code == 0, result.err
    assert len(RunFolder("../data.run").frames) == 3
    assert not any(Path().iterdir())


def test_dynamics_refuses_table_name_as_output_directory(cli, tmp_path):
    result = cli("dynamics", EXAMPLES / "catenane.data", "-o", tmp_path / "lifetimes.csv")
    assert result.code == 1
    assert "names a directory" in result.err
    assert not any(tmp_path.iterdir())


def test_error_names_only_flags_of_the_invoked_command(cli, tmp_path):
    path = tmp_path / "renamed.dump"
    path.write_text(format_dump([make_circle()], "id x y z").replace("id x y z", "id u v w"))
    assert "--columns" in cli("writhe", path).err
    error = cli("geoknot", "--start", path, "-o", tmp_path / "curves.npz").err
    assert "--columns" not in error
    assert "this command has no flag for `columns=" in error
