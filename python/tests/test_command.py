"""The command behaves as the binary does, although Python starts it."""

import os
import signal
import subprocess
import sys

import pytest

import wavemend

pytestmark = pytest.mark.usefixtures("samples")

COMMAND = [sys.executable, "-m", "wavemend"]


@pytest.mark.parametrize(
    ("arguments", "status"),
    [("audit saxpy.co", 0), ("audit tile.co", 1), ("audit missing.co", 2), ("--nonsense", 2)],
)
def test_exit_status(arguments, status):
    assert subprocess.call([*COMMAND, *arguments.split()]) == status


def test_version():
    printed = subprocess.check_output([*COMMAND, "--version"], text=True)
    assert printed == f"wavemend {wavemend.__version__}\n"


def test_a_file_goes_through_pipes(samples):
    faulty = (samples / "tile.co").read_bytes()
    fixed = subprocess.check_output([*COMMAND, "fix", "-", "-o", "-"], input=faulty)
    assert fixed == wavemend.fix(faulty).bytes != faulty


def test_a_name_need_not_be_utf8():
    os.rename(b"saxpy.co", b"\xff.co")
    assert subprocess.call([*COMMAND, "audit", b"\xff.co"]) == 0


def test_a_closed_pipe_ends_it_quietly():
    reader, writer = os.pipe()
    os.close(reader)
    call = [*COMMAND, "disasm", "tile.co"]
    ended = subprocess.run(call, stdout=writer, stderr=subprocess.PIPE, check=False)
    os.close(writer)
    assert (ended.returncode, ended.stderr) == (141, b"")


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_it_dies_of_a_signal_without_a_traceback(stop):
    os.mkfifo("pipe")
    call = [*COMMAND, "audit", "pipe"]
    with subprocess.Popen(call, stderr=subprocess.PIPE) as child, open("pipe", "wb"):
        child.send_signal(stop)
        assert (child.communicate(timeout=60)[1], child.returncode) == (b"", -stop)


def test_it_loads_no_python_that_it_does_not_need():
    program = (
        "import sys; old = {*sys.modules}; import wavemend.__main__; print(*{*sys.modules} - old)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert sorted(loaded) == ["wavemend", "wavemend.__main__", "wavemend._native"]
