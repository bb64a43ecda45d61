"""The package's functions."""

from __future__ import annotations

import warnings
from typing import TYPE_CHECKING, Literal, overload

from . import _native
from ._arguments import (
    Changes,
    Filters,
    GpuCode,
    Options,
    Path,
    document,
    selected,
    selected_with_checks,
)
from ._reports import AuditReport, Diff, DiffStat, Info, Rewrite, SizeReport

if TYPE_CHECKING:
    from typing_extensions import Unpack


def audit(
    code: GpuCode, *, baseline: Path | None = None, **options: Unpack[Options]
) -> AuditReport:
    """Find missing waits, hazards, races on LDS and resource faults.

    Args:
        code: The bytes or the path of anything that the command reads, a compiled Triton kernel, or
            the result of `fix` or `patch`.
        baseline: Report only what this baseline does not accept.
        level: Show this severity and above, and fail on it. By default warnings are shown too, and
            errors fail.
        rule: Only these rules, or these groups: counter, hazard, race or resource.
        allow: Ignore these rules.
        xnack: Whether the machine replays page faults, "on" by default, or "off".
        workgroup: The X, Y and Z that kernels are launched with. A Triton kernel brings its own.
        dynamic_lds: The bytes of LDS that a launch adds. A Triton kernel brings its own.
        target: Only these targets, such as "gfx942".
        member: Only the code objects whose member name matches one of these globs.
        function: Only the functions whose name, mangled or demangled, matches one of these globs.

    Raises:
        InputError: It is damaged or holds no GPU code, or a filter matches nothing.
        OSError: A file cannot be read.
        ValueError: There is no such rule, level or target.
    """
    accepted = None if baseline is None else document(baseline, "baseline")
    return AuditReport(*_native.audit(*selected_with_checks(code, options), accepted))


def assert_clean(
    code: GpuCode, *, baseline: Path | None = None, **options: Unpack[Options]
) -> None:
    """Raise an `AssertionError` with the report's text unless `audit` passes.

    Code that could not be analysed does not pass. Warnings do, unless `level` says otherwise.
    """
    __tracebackhide__ = True
    report = audit(code, baseline=baseline, **options)
    if not report.ok:
        raise AssertionError(str(report))


def fix(
    code: GpuCode,
    *,
    recompute: bool = False,
    force_waits: bool = False,
    force_nops: int = 0,
    repair_sizes: bool = False,
    **options: Unpack[Options],
) -> Rewrite:
    """Insert the waits and nops that are missing. The input is not changed.

    Some faults have no repair, so check the result's `ok`. The other arguments are those of `audit`.

    Args:
        recompute: Also remove the waits and clause breaks that are provably not needed.
        force_waits: Only wait for every memory operation at once, as an experiment.
        force_nops: Only put this many wait states before each instruction, as an experiment.
        repair_sizes: Correct the symbol sizes that `sizes` finds at odds with the code.

    Raises:
        RefusedError: Nothing could be rewritten safely, or the input is a directory.
    """
    source, checks = selected_with_checks(code, options)
    changes = Changes(recompute, force_waits, force_nops, repair_sizes)
    report, contents = _native.fix(source, checks, changes)
    return Rewrite(*report, contents, source)


def patch(
    code: GpuCode,
    *,
    script: Path | None = None,
    asm: Path | None = None,
    **options: Unpack[Options],
) -> Rewrite:
    """Change code, and repair what the change breaks. The input is not changed.

    Give `script` or `asm`, as a path or as text with a line break. The other arguments are those
    of `audit`.

    Args:
        script: A TOML script of ``[[edit]]`` and ``[[kernel]]`` tables.
        asm: What `disassemble` returned, with your changes.

    Raises:
        InputError: The script or listing has a mistake, or part of it applies nowhere.
        RefusedError: An edit clobbers live state, or the result could not be verified.
    """
    if script is not None and asm is None:
        edits = document(script, "script")
    elif asm is not None and script is None:
        edits = document(asm, "asm")
    else:
        raise TypeError("give either script or asm")
    source, checks = selected_with_checks(code, options)
    report, contents = _native.patch(source, checks, edits, script is not None)
    return Rewrite(*report, contents, source)


def disassemble(
    code: GpuCode, *, lines: bool = False, live: bool = False, **filters: Unpack[Filters]
) -> str:
    """Return a listing that `patch` reads back.

    A member that cannot be opened is left out, with a `RuntimeWarning`.

    Args:
        lines: Give the source file and line, where there is debug data.
        live: Give the registers that are live before each instruction, and those that are free.
    """
    listing, left_out = _native.disassemble(selected(code, filters), lines, live)
    for reason in left_out:
        warnings.warn(reason, RuntimeWarning, stacklevel=2)
    return listing


def sizes(code: GpuCode, *, check: Path | None = None, **filters: Unpack[Filters]) -> SizeReport:
    """Measure every function.

    Args:
        check: Fail unless sizes and resources agree with this manifest: a path, or text with
            a line break.
    """
    manifest = None if check is None else document(check, "check")
    return SizeReport(*_native.sizes(selected(code, filters), manifest))


def info(code: GpuCode, **filters: Unpack[Filters]) -> Info:
    """List the code objects, and each kernel's registers, memory and occupancy."""
    return Info(*_native.info(selected(code, filters)))


@overload
def diff(
    old: GpuCode, new: GpuCode, *, stat: Literal[False] = False, **filters: Unpack[Filters]
) -> Diff: ...
@overload
def diff(
    old: GpuCode, new: GpuCode, *, stat: Literal[True], **filters: Unpack[Filters]
) -> DiffStat: ...
def diff(
    old: GpuCode, new: GpuCode, *, stat: bool = False, **filters: Unpack[Filters]
) -> Diff | DiffStat:
    """Compare the instructions, sizes and kernel declarations, ignoring code that only moved.

    Args:
        stat: Summarise: totals, growths, resources, and findings that are new or gone.
    """
    report = _native.diff(selected(old, filters), selected(new, filters), stat)
    return DiffStat(*report) if stat else Diff(*report)
