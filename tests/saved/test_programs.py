"""The programs in the manual of induct 0.1.0 keep running.

Each file in `programs/` is the Python of one page of that manual, unchanged. The two others,
`subclass_model_based.py` and `name_given.py`, use names that it mentions only in its text. If one
fails, mend the library and leave the program alone.
"""

import runpy
from pathlib import Path

import pytest

PROGRAMS = sorted(Path(__file__).with_name("programs").glob("*.py"))


@pytest.mark.slow
@pytest.mark.parametrize("path", PROGRAMS, ids=lambda path: path.stem)
def test_a_released_program_runs(path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(path), run_name="example")
