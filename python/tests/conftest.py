import pathlib
import shutil

import pytest

pytest_plugins = ["pytester"]

ROOT = pathlib.Path(__file__).parents[2]


@pytest.fixture
def samples(tmp_path, monkeypatch):
    """A working directory with `saxpy.co`, which is sound, and the faulty `reduce.co` and `tile.co`."""
    for sample in ROOT.glob("samples/*.co"):
        shutil.copy(sample, tmp_path)
    monkeypatch.chdir(tmp_path)
    return tmp_path
