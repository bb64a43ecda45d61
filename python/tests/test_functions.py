"""The functions, against the samples and against the command."""

import json
import os
import pathlib
import pickle
import signal
import subprocess
import sys
import threading
import zipfile

import pytest

import wavemend
from wavemend import Status

pytestmark = pytest.mark.usefixtures("samples")

FAULTS_OF_REDUCE = ["load-raw", "vgpr-dpp"]
PADDING = "[[edit]]\nfunction = 'saxpy'\nmatch = 's_endpgm'\ninsert_before = 's_nop 3'\n"


def command(*arguments):
    call = [sys.executable, "-m", "wavemend", *arguments]
    return subprocess.run(call, capture_output=True, text=True, check=False)


def contents(name):
    return pathlib.Path(name).read_bytes()


def half_readable():
    """An archive of a sound code object and one that is cut off."""
    with zipfile.ZipFile("half.zip", "w") as archive:
        archive.write("saxpy.co")
        archive.writestr("cut.co", contents("reduce.co")[:1000])
    return "half.zip"


@pytest.mark.parametrize("form", [str, pathlib.Path, contents, lambda it: memoryview(contents(it))])
def test_audit_takes_a_path_or_bytes(form):
    report = wavemend.audit(form("tile.co"))
    (finding,) = report.findings
    assert (report.ok, report.status) == (False, Status.FAILED)
    assert (finding.rule, finding.severity) == ("mfma-mem-read", "error")
    assert (finding.function, finding.offset, finding.location.target) == ("tile", 0x3C, "gfx942")
    assert (str(finding.source), finding.distance.needed) == ("./tile.c:12", 10)
    assert finding.producer.instruction.startswith("v_mfma")
    assert str(finding) == f"error[mfma-mem-read]: tile+0x3c: {finding.message}"


@pytest.mark.parametrize(
    ("arguments", "call"),
    [
        ("audit .", lambda: wavemend.audit(".")),
        ("audit . --target gfx906", lambda: wavemend.audit(".", target="gfx906")),
        ("audit . --rule hazard", lambda: wavemend.audit(".", rule=["hazard"])),
        ("info .", lambda: wavemend.info(".")),
        ("info . --function tile", lambda: wavemend.info(".", function="tile")),
        ("sizes . --member s*", lambda: wavemend.sizes(".", member="s*")),
        ("diff tile.co reduce.co", lambda: wavemend.diff("tile.co", "reduce.co")),
        ("diff tile.co reduce.co --stat", lambda: wavemend.diff("tile.co", "reduce.co", stat=True)),
    ],
)
def test_a_report_is_that_of_the_command(arguments, call):
    report, text = call(), command(*arguments.split())
    assert (report.status, f"{report}\n") == (text.returncode, text.stdout)
    assert report.json == json.loads(command(*arguments.split(), "--format=json").stdout)


def test_fix_returns_what_the_command_writes():
    fixed, text = wavemend.fix("reduce.co"), command("fix", "reduce.co", "-o", "fixed.co").stdout
    assert (fixed.bytes, f"{fixed}\nWrote fixed.co\n") == (contents("fixed.co"), text)
    assert (fixed.ok, fixed.changed, fixed.remaining, fixed.refusals) == (True, True, (), ())
    assert [it.rule for it in fixed.repaired] == FAULTS_OF_REDUCE
    wavemend.assert_clean(fixed)
    again = wavemend.fix(fixed)
    assert (again.bytes, again.changed) == (fixed.bytes, False)
    fixed.save("saved.co")
    assert contents("saved.co") == fixed.bytes


def test_forcing_leaves_older_faults():
    forced = wavemend.fix("reduce.co", force_nops=1)
    assert (forced.changed, [it.rule for it in forced.older]) == (True, FAULTS_OF_REDUCE)


def test_assert_clean_raises_the_report():
    with pytest.raises(AssertionError) as raised:
        wavemend.assert_clean("reduce.co")
    assert str(raised.value) == str(wavemend.audit("reduce.co"))
    wavemend.assert_clean("reduce.co", allow=FAULTS_OF_REDUCE)
    command("audit", "reduce.co", "--write-baseline", "accepted.json")
    wavemend.assert_clean("reduce.co", baseline="accepted.json")


def test_unanalysed_code_is_never_clean():
    archive = half_readable()
    for function in [wavemend.audit, wavemend.fix, wavemend.info, wavemend.sizes]:
        report = function(archive)
        assert (report.ok, report.status) == (False, Status.UNANALYSED)
        assert [it.location.member for it in report.unanalysed] == ["cut.co"]
    with pytest.raises(AssertionError, match="unanalysed"):
        wavemend.assert_clean(archive)
    with pytest.warns(RuntimeWarning, match="cut.co"):
        assert "saxpy" in wavemend.disassemble(archive)


def test_patch_takes_an_edited_listing():
    listing = wavemend.disassemble("saxpy.co", function="scale")
    assert listing == command("disasm", "saxpy.co", "--function", "scale").stdout
    patched = wavemend.patch("saxpy.co", asm=listing.replace("v1, v2", "v1, -v2"))
    difference = wavemend.diff("saxpy.co", patched)
    (function,) = difference.functions
    added = [line.text for hunk in function.hunks for line in hunk if line.old is None]
    assert (function.name, len(added), "-v2" in added[0]) == ("scale", 1, True)
    assert [it.state for it in difference.objects] == ["changed"]


def test_a_script_is_text_or_a_file_however_it_was_saved():
    patched = wavemend.patch("saxpy.co", script=PADDING)
    windows = PADDING.replace("\n", "\r\n")
    pathlib.Path("edit.toml").write_bytes(windows.encode("utf-16"))
    for script in ["edit.toml", pathlib.Path("edit.toml"), "\ufeff" + windows]:
        assert wavemend.patch("saxpy.co", script=script).bytes == patched.bytes
    stat = wavemend.diff("saxpy.co", patched, stat=True)
    assert [(it.function, it.new - it.old) for it in stat.sizes] == [("saxpy", 4)]
    assert [it.new - it.old for it in stat.targets] == [4]


def test_a_summary_names_the_findings_that_are_gone():
    stat = wavemend.diff("reduce.co", wavemend.fix("reduce.co"), stat=True)
    assert [it.rule for it in stat.gone_findings] == FAULTS_OF_REDUCE
    assert stat.new_findings == stat.added == stat.removed == stat.resources == ()


def test_info_and_sizes_have_typed_items():
    listed = wavemend.info("reduce.co")
    (kernel,), (code_object,) = listed.kernels, listed.objects
    assert (kernel.name, kernel.vgprs, kernel.dynamic_lds_bytes) == ("reduce", 3, None)
    assert kernel.descriptor["next_free_vgpr"] == 4
    assert (kernel.arguments[0].size, code_object.bytes) == (8, len(contents("reduce.co")))

    manifest = "symbol = [{ name = 'reduce', max_vgprs = 2 }, { name = 'gone', size = 4 }]\n"
    report = wavemend.sizes("reduce.co", check=manifest)
    assert (report.ok, [it.name for it in report.symbols]) == (False, ["reduce"])
    problems = [(it.rule, it.actual) for it in report.problems]
    assert problems == [("over-budget", 3), ("symbol-vanished", None)]


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: wavemend.audit("missing.co"), FileNotFoundError, "missing.co"),
        (lambda: wavemend.audit(b""), wavemend.InputError, "empty"),
        (lambda: wavemend.audit(b"not code"), wavemend.InputError, "no AMD GPU code"),
        (lambda: wavemend.info(contents("tile.co")[:1000]), wavemend.InputError, "<bytes>: "),
        (lambda: wavemend.audit("tile.co", function="tlie"), wavemend.InputError, "no function"),
        (lambda: wavemend.audit("tile.co", target="gfx90a"), wavemend.InputError, "no code object"),
        (lambda: wavemend.audit("tile.co", rule="load-rav"), ValueError, "did you mean load-raw"),
        (lambda: wavemend.audit("tile.co", rule=[]), ValueError, "only empty"),
        (lambda: wavemend.audit("tile.co", level="fatal"), ValueError, "level"),
        (lambda: wavemend.audit("tile.co", workgroup=2048), ValueError, "1,024"),
        (lambda: wavemend.audit("tile.co", funtion="tile"), TypeError, "funtion"),
        (lambda: wavemend.info("tile.co", level="note"), TypeError, "level"),
        (lambda: wavemend.audit(7), TypeError, "not int"),
        (lambda: wavemend.fix("."), wavemend.RefusedError, "directory"),
        (lambda: wavemend.patch("saxpy.co"), TypeError, "script or asm"),
        (
            lambda: wavemend.patch("saxpy.co", script="\n[x"),
            wavemend.InputError,
            "<script>: line 2",
        ),
        (lambda: wavemend.patch("tile.co", script=PADDING), wavemend.InputError, "saxpy"),
        (
            lambda: wavemend.sizes("tile.co", check="missing.toml"),
            FileNotFoundError,
            "missing.toml",
        ),
    ],
)
def test_a_mistake_raises(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_an_edit_that_clobbers_live_state_is_refused():
    edit = "function = 'saxpy'\nmatch = 'global_store*'\ninsert_before = 'v_cmpx_eq_u32 0, v0'"
    with pytest.raises(wavemend.RefusedError, match="(?i)exec"):
        wavemend.patch("saxpy.co", script=f"[[edit]]\n{edit}")


def test_results_and_errors_can_cross_processes():
    fixed = pickle.loads(pickle.dumps(wavemend.fix("tile.co")))
    assert fixed.repaired == wavemend.fix("tile.co").repaired
    assert type(pickle.loads(pickle.dumps(wavemend.InputError("x")))) is wavemend.InputError


def test_other_threads_run_during_a_call():
    """The audit can finish only once this thread has fed it."""
    os.mkfifo("pipe")
    reports = []
    thread = threading.Thread(target=lambda: reports.append(wavemend.audit("pipe")))
    thread.start()
    pathlib.Path("pipe").write_bytes(contents("saxpy.co"))
    thread.join()
    assert reports[0].ok


def test_ctrl_c_interrupts_a_call():
    os.mkfifo("pipe")
    call = [sys.executable, "-c", "import wavemend; wavemend.audit('pipe')"]
    with subprocess.Popen(call, stderr=subprocess.PIPE, text=True) as child, open("pipe", "wb"):
        child.send_signal(signal.SIGINT)
        assert "KeyboardInterrupt" in child.communicate(timeout=60)[1]


def test_a_forked_child_can_audit():
    program = """
import multiprocessing, wavemend
wavemend.audit("tile.co")
with multiprocessing.get_context("fork").Pool(1) as pool:
    print(pool.apply_async(wavemend.audit, ["tile.co"]).get(60).findings[0].rule)
"""
    assert subprocess.check_output([sys.executable, "-c", program]) == b"mfma-mem-read\n"
