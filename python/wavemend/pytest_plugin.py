"""``pytest --wavemend``. pytest loads this in every run, so the rest is imported only if asked for."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pytest


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("wavemend")
    group.addoption(
        "--wavemend",
        action="store_true",
        help="audit every kernel that Triton compiles, and fail the test that compiled a faulty one",
    )
    group.addoption(
        "--wavemend-level",
        choices=["error", "warning", "note"],
        help="fail on this severity and above (default: error)",
    )
    group.addoption(
        "--wavemend-allow",
        action="append",
        default=[],
        metavar="RULE",
        help="ignore this rule; may be repeated",
    )


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers", "wavemend(**options): audit this test's kernels with these options of audit()"
    )
    if config.getoption("wavemend"):
        from ._pytest_auditor import Auditor

        config.pluginmanager.register(Auditor(config), "wavemend-auditor")
