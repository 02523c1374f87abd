"""A folder that pyproject.toml does not list would be missing from a wheel."""

import tomllib
from pathlib import Path

ROOT = Path(__file__).parents[1]
SETUPTOOLS = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["tool"]["setuptools"]


def test_every_source_folder_at_the_top_is_installed():
    folders = {path.parent.name for path in ROOT.glob("*/__init__.py")}
    assert set(SETUPTOOLS["package-dir"].values()) == folders


def test_the_listed_packages_are_the_folders_that_hold_code():
    found = {
        ".".join([package, *path.parent.relative_to(ROOT / folder).parts])
        for package, folder in SETUPTOOLS["package-dir"].items()
        for path in (ROOT / folder).rglob("*.py")
    }
    assert sorted(SETUPTOOLS["packages"]) == sorted(found)
