"""What the functions take, and the plain form in which the native module gets it."""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal, NamedTuple, Protocol, TypeAlias, TypedDict

from ._native import InputError
from ._reports import Rewrite
from .records import Severity


class TritonKernel(Protocol):
    """What ``triton.compile`` returns, and so does the launch or warm-up of a ``@triton.jit``."""

    @property
    def asm(self) -> Mapping[str, Any]: ...

    @property
    def metadata(self) -> Any: ...


Path: TypeAlias = str | os.PathLike[str]
GpuCode: TypeAlias = bytes | bytearray | memoryview | Path | TritonKernel | Rewrite
Names: TypeAlias = str | Iterable[str]


class Filters(TypedDict, total=False):
    """Which code to work on. Each is one string or several."""

    target: Names
    member: Names
    function: Names


class Options(Filters, total=False):
    """Which rules apply, to which machine and launch, and what fails."""

    level: Severity | None
    rule: Names | None
    allow: Names
    xnack: Literal["on", "off"]
    workgroup: int | Sequence[int] | None
    dynamic_lds: int | None


class Code(NamedTuple):
    path: str
    contents: bytes | None = None
    # The name, the warps and the shared memory.
    triton: tuple[str, int, int] | None = None
    targets: Sequence[str] = ()
    members: Sequence[str] = ()
    functions: Sequence[str] = ()


class Checks(NamedTuple):
    level: str | None
    rules: list[str] | None
    allowed: list[str]
    xnack: str
    workgroup: Sequence[int] | None
    dynamic_lds: int | None


class Changes(NamedTuple):
    recompute: bool
    force_waits: bool
    force_nops: int
    repair_sizes: bool


class Document(NamedTuple):
    path: str
    text: str | None


def selected(code: GpuCode, filters: Filters) -> Code:
    _require_known(filters, Filters.__optional_keys__)
    return _selected(code, filters)


def selected_with_checks(code: GpuCode, options: Options) -> tuple[Code, Checks]:
    _require_known(options, Options.__optional_keys__)
    rule, workgroup = options.get("rule"), options.get("workgroup")
    return _selected(code, options), Checks(
        level=options.get("level"),
        rules=None if rule is None else _listed(rule),
        allowed=_listed(options.get("allow", ())),
        xnack=options.get("xnack", "on"),
        workgroup=[workgroup] if isinstance(workgroup, int) else workgroup,
        dynamic_lds=options.get("dynamic_lds"),
    )


def document(value: Path, keyword: str) -> Document:
    """A string with a line break is the text itself, and anything else is its path."""
    if isinstance(value, str) and "\n" in value:
        return Document(f"<{keyword}>", value)
    return Document(os.fsdecode(value), None)


def _selected(code: GpuCode, filters: Filters) -> Code:
    return _whole(code)._replace(
        targets=_listed(filters.get("target", ())),
        members=_listed(filters.get("member", ())),
        functions=_listed(filters.get("function", ())),
    )


def _whole(code: GpuCode) -> Code:
    if isinstance(code, bytes | bytearray | memoryview):
        return Code("<bytes>", bytes(code))
    if isinstance(code, str | os.PathLike):
        return Code(os.fsdecode(code))
    if isinstance(code, Rewrite):
        return code._code._replace(contents=code.bytes)
    if not (hasattr(code, "asm") and hasattr(code, "metadata")):
        kind = type(code).__name__
        raise TypeError(f"expected bytes, a path or a compiled Triton kernel, not {kind}")
    name = code.metadata.name
    if "hsaco" not in code.asm:
        raise InputError(f"{name}: this Triton kernel was not compiled for an AMD GPU")
    return Code(name, code.asm["hsaco"], (name, code.metadata.num_warps, code.metadata.shared))


def _listed(names: Names) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def _require_known(keywords: Iterable[str], known: frozenset[str]) -> None:
    for keyword in keywords:
        if keyword not in known:
            choices = ", ".join(sorted(known))
            raise TypeError(f"unexpected keyword argument {keyword!r}; the options are {choices}")
