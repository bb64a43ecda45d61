"""Compiled Triton kernels as input, and `pytest --wavemend`."""

import pathlib
import types

import pytest
import triton_kernels
from triton_kernels import compiled, faulty, sound

import wavemend

KERNELS = pathlib.Path(triton_kernels.__file__)
FAULT = 1 + KERNELS.read_text().partition("# FAULT")[0].count("\n")
IMPORTS = "import pytest, unittest\nfrom triton_kernels import compiled, faulty, sound\n"


@pytest.fixture(autouse=True)
def cache(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path_factory.getbasetemp() / "triton"))
    monkeypatch.setenv("TRITON_DEFAULT_FP_FUSION", "1")


@pytest.fixture
def run(pytester):
    """Runs pytest on a module of tests, in a process of its own."""

    def run(tests, *options):
        pytester.makepyfile(test_kernels=IMPORTS + tests)
        return pytester.runpytest_subprocess("-o", f"pythonpath='{KERNELS.parent}'", *options)

    return run


def test_a_kernel_brings_its_shared_memory():
    kernel = compiled(sound)
    shared, hsaco = kernel.metadata.shared, kernel.asm["hsaco"]
    in_cache = kernel.metadata_group["sound.hsaco"]
    forms = [kernel, in_cache, wavemend.fix(kernel), wavemend.fix(in_cache), hsaco]
    assert shared > 0
    assert [wavemend.info(it).kernels[0].lds_bytes for it in forms] == [shared] * 4 + [0]
    budget = f"[[symbol]]\nname = 'sound'\nmax_lds = {shared - 1}"
    assert [it.actual for it in wavemend.sizes(kernel, check=budget).problems] == [shared]


def test_a_kernel_brings_its_warps_to_the_race_check():
    kernel = compiled(sound)
    wavemend.assert_clean(kernel, level="warning")
    script = "[[edit]]\nfunction = 'sound'\nmatch = 's_barrier'\ndelete = true"
    patched = wavemend.patch(kernel, script=script)
    race = patched.remaining[0]
    assert (race.rule, race.severity) == ("lds-race", "error")
    assert race.witness.shape == (64 * kernel.metadata.num_warps, 1, 1)
    assert {event.wave for event in race.witness.timeline} == set(race.witness.waves)
    assert (patched.ok, wavemend.audit(patched).lds_accesses.checked > 0) == (False, True)
    assert wavemend.audit(patched, workgroup=64).findings == ()


def test_a_hazard_in_inline_assembly_is_found_and_repaired():
    kernel = compiled(faulty)
    (finding,) = wavemend.audit(kernel).findings
    assert (finding.rule, str(finding.source)) == ("trans-forward", f"{KERNELS}:{FAULT}")
    wavemend.assert_clean(wavemend.fix(kernel).bytes)
    assert not wavemend.audit(kernel)
    assert wavemend.audit(wavemend.fix(kernel))


def test_other_kernels_are_refused():
    with pytest.raises(TypeError, match="compiled Triton kernel, not JITFunction"):
        wavemend.audit(sound)
    for_cuda = types.SimpleNamespace(asm={"cubin": b""}, metadata=compiled(sound).metadata)
    with pytest.raises(wavemend.InputError, match="not compiled for an AMD GPU"):
        wavemend.audit(for_cuda)


def test_the_plugin_fails_the_test_that_compiled_a_faulty_kernel(run):
    tests = """
def test_sound(): compiled(sound)
def test_faulty(): compiled(faulty)
def test_next(): pass
def test_from_the_cache(): compiled(faulty)
def test_then_skipped(): compiled(faulty); pytest.skip()
def test_wrong_too(): compiled(faulty); assert 1 == 2
@pytest.mark.wavemend(allow="trans-forward")
def test_allowed(): compiled(faulty)
@pytest.mark.wavemend(allow="misspelt")
def test_misspelt(): compiled(sound)
@pytest.fixture
def kernel(): return compiled(faulty)
def test_fixture(kernel): pass
@pytest.mark.xfail
def test_expected(): compiled(faulty); assert 1 == 2
class Case(unittest.TestCase):
    def test_method(self): compiled(faulty); self.skipTest("no GPU")
"""
    result = run(tests, "--wavemend", "--strict-markers", "-v")
    result.stdout.fnmatch_lines(
        [
            "*::test_sound PASSED*",
            "*::test_faulty FAILED*",
            "*::test_next PASSED*",
            "*::test_from_the_cache FAILED*",
            "*::test_then_skipped FAILED*",
            "*::test_wrong_too FAILED*",
            "*::test_allowed PASSED*",
            "*::test_misspelt FAILED*",
            "*::test_fixture ERROR*",
            "*::test_expected FAILED*",
            "*::test_method FAILED*",
            "*_ test_faulty _*",
            "error[[]trans-forward]: *",
            f"*source: {KERNELS}:{FAULT}",
            "*_ test_wrong_too _*",
            "*assert 1 == 2",
            "*- wavemend -*",
            "error[[]trans-forward]: *",
            "wavemend could not audit sound: *no such rule*",
            "wavemend: audited 10 Triton kernels, 8 failed",
        ]
    )


@pytest.mark.parametrize("place", ["module", "conftest"])
def test_a_kernel_that_is_compiled_on_import_counts(run, pytester, place):
    compilation = "KERNEL = compiled(faulty)\n"
    if place == "conftest":
        pytester.makeconftest(IMPORTS + compilation)
    result = run(compilation * (place == "module") + "def test(): pass", "--wavemend")
    result.assert_outcomes(errors=1)
    result.stdout.fnmatch_lines([f"*source: {KERNELS}:{FAULT}"])


def test_the_run_fails_even_if_another_plugin_passes_the_test(run, pytester):
    pytester.makeconftest("""
        import pytest

        @pytest.hookimpl(tryfirst=True)
        def pytest_runtest_logreport(report):
            report.outcome = "passed"
    """)
    result = run("def test(): compiled(faulty)", "--wavemend")
    result.assert_outcomes(passed=1)
    assert result.ret == pytest.ExitCode.TESTS_FAILED


def test_a_kernel_that_is_compiled_after_the_last_test_counts(run, pytester):
    pytester.makeconftest(IMPORTS + "def pytest_sessionfinish(): compiled(faulty)")
    result = run("def test(): pass", "--wavemend")
    result.stdout.fnmatch_lines([f"*source: {KERNELS}:{FAULT}"])
    assert result.ret == pytest.ExitCode.TESTS_FAILED


def test_a_rule_can_be_allowed_for_the_whole_run(run):
    result = run("def test(): compiled(faulty)", "--wavemend", "--wavemend-allow=trans-forward")
    result.assert_outcomes(passed=1)


def test_the_plugin_does_nothing_unless_asked(pytester):
    pytester.makepyfile("""
        import sys, pytest

        @pytest.mark.wavemend(level="note")
        def test():
            loaded = {it for it in sys.modules if it.startswith(("triton", "wavemend"))}
            assert loaded == {"wavemend", "wavemend.pytest_plugin"}
    """)
    pytester.runpytest_subprocess("--strict-markers").assert_outcomes(passed=1)
