"""Audits the kernels that Triton compiles, after each phase of a test."""

import collections
import functools
import gc
import importlib
from collections.abc import Generator
from typing import Any

import pytest

from ._arguments import TritonKernel
from ._commands import audit
from ._native import Error


class Auditor:
    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._unaudited: collections.deque[TritonKernel] = collections.deque()
        self._counts: collections.Counter[str] = collections.Counter()
        self._late_faults = ""
        self._watch_triton()

    def _watch_triton(self) -> None:
        """Every compilation ends in a CompiledKernel, whether or not the cache had it.

        Triton's compilation listener has one slot, so a profiler or a test that sets it would turn
        the audit off in silence.
        """
        try:
            kind = importlib.import_module("triton.compiler").CompiledKernel
        except ImportError as error:
            raise pytest.UsageError(f"--wavemend needs Triton: {error}") from error
        initialise = kind.__init__

        @functools.wraps(initialise)
        def record(kernel: TritonKernel, *arguments: Any, **keywords: Any) -> None:
            initialise(kernel, *arguments, **keywords)
            self._unaudited.append(kernel)

        kind.__init__ = record
        self._config.add_cleanup(lambda: setattr(kind, "__init__", initialise))
        # A conftest.py may have compiled some already.
        self._unaudited.extend(it for it in gc.get_objects() if type(it) is kind)

    def _faults(self, node: pytest.Item | pytest.Collector) -> str:
        """The report of each kernel that has been compiled since the last call, and does not pass."""
        marks = reversed(list(node.iter_markers("wavemend")))
        options = {key: value for mark in marks for key, value in mark.kwargs.items()}
        options.setdefault("level", self._config.getoption("wavemend_level"))
        allowed = options.get("allow", ())
        options["allow"] = [
            *([allowed] if isinstance(allowed, str) else allowed),
            *self._config.getoption("wavemend_allow"),
        ]
        faults = []
        while self._unaudited:
            kernel = self._unaudited.popleft()
            if "hsaco" not in kernel.asm:
                self._counts["foreign"] += 1
                continue
            self._counts["audited"] += 1
            try:
                report = audit(kernel, **options)
            except (Error, OSError, TypeError, ValueError) as error:
                faults.append(f"wavemend could not audit {kernel.metadata.name}: {error}")
            else:
                if not report.ok:
                    faults.append(str(report))
        self._counts["failed"] += len(faults)
        return "\n\n".join(faults)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        """This has the last word, so that neither a skip nor an expected failure hides a fault."""
        report = yield
        faults = self._faults(item)
        if faults and report.failed:
            report.sections.append(("wavemend", faults))
        elif faults:
            report.outcome, report.longrepr = "failed", faults
            vars(report).pop("wasxfail", None)
        return report

    @pytest.hookimpl(wrapper=True)
    def pytest_make_collect_report(
        self, collector: pytest.Collector
    ) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
        """A kernel that is compiled on import fails its module."""
        report = yield
        if (faults := self._faults(collector)) and not report.failed:
            return pytest.CollectReport(report.nodeid, "failed", faults, [])
        return report

    @pytest.hookimpl(trylast=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        """A test that is run again compiles nothing and passes, so the run itself has to fail."""
        self._late_faults = self._faults(session)
        if self._counts["failed"] and session.exitstatus == pytest.ExitCode.OK:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED
        # A worker of pytest-xdist hands its counts to the process that prints them.
        getattr(self._config, "workeroutput", {})["wavemend"] = dict(self._counts)

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: object) -> None:
        self._counts.update(getattr(node, "workeroutput", {}).get("wavemend"))

    def pytest_terminal_summary(self, terminalreporter: "pytest.TerminalReporter") -> None:
        if self._late_faults:
            terminalreporter.write_line(self._late_faults)
        audited, failed, foreign = (self._counts[it] for it in ["audited", "failed", "foreign"])
        line = f"wavemend: audited {audited} Triton kernel{'s' * (audited != 1)}, {failed} failed"
        terminalreporter.write_line(line + (f"; {foreign} not for an AMD GPU" if foreign else ""))
