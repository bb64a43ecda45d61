"""Runs the Python that the manual shows, and the example program."""

import doctest
import re
import subprocess
import sys

import pytest
from conftest import ROOT


@pytest.mark.parametrize("page", ["README.md", "docs/python.md"])
def test_every_session_works_as_shown(page, monkeypatch, tmp_path):
    (tmp_path / "samples").symlink_to(ROOT / "samples")
    monkeypatch.chdir(tmp_path)
    blocks = re.findall(r"```pycon\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
    session = doctest.DocTestParser().get_doctest("\n".join(blocks), {}, page, page, 0)
    failed, attempted = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(session)
    assert (failed, attempted > 0) == (0, True)


def test_the_example_repairs_a_sample(samples):
    call = [sys.executable, ROOT / "examples/python/mend.py", "reduce.co", "mended.co"]
    printed = subprocess.check_output(call, text=True)
    assert "./reduce.c:10: insert s_waitcnt vmcnt(0)" in printed
    assert "reduce grew by 8 bytes" in printed
    assert (samples / "mended.co").is_file()
