import tomllib
from pathlib import Path


def test_version_is_the_packages(run_cli):
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    assert run_cli("--version").out == f"firewatchd {project['version']}\n"
