"""Audit, repair and patch compiled AMD GPU code.

Each function takes bytes, a path or a compiled Triton kernel, and returns a report that prints as
the command of the same name does::

    report = wavemend.audit(kernel)
    for finding in report.findings:
        print(finding.rule, finding.source)

    wavemend.assert_clean(wavemend.fix(kernel))
"""

__all__ = [
    "AuditReport",
    "Diff",
    "DiffStat",
    "Error",
    "Finding",
    "Info",
    "InputError",
    "RefusedError",
    "Report",
    "Rewrite",
    "SizeReport",
    "Status",
    "assert_clean",
    "audit",
    "diff",
    "disassemble",
    "fix",
    "info",
    "patch",
    "sizes",
]

# The command and the pytest plugin import this package, and need none of it. So it loads nothing
# until a name is used, not even `typing`.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from ._commands import assert_clean, audit, diff, disassemble, fix, info, patch, sizes
    from ._native import Error, InputError, RefusedError
    from ._reports import AuditReport, Diff, DiffStat, Info, Report, Rewrite, SizeReport, Status
    from .records import Finding

    __version__: str
else:

    def __getattr__(name):
        if name not in (*__all__, "__version__"):
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from . import _commands, _native, _reports, records

        names = vars(records) | vars(_native) | vars(_reports) | vars(_commands)
        globals().update({it: names[it] for it in __all__}, __version__=_native.VERSION)
        return globals()[name]

    def __dir__():
        return [*__all__, "__version__"]
