from typing import TypeAlias

from ._arguments import Changes, Checks, Code, Document

__all__ = [
    "VERSION",
    "Error",
    "InputError",
    "RefusedError",
    "audit",
    "diff",
    "disassemble",
    "fix",
    "info",
    "main",
    "patch",
    "sizes",
    "write_atomically",
]

VERSION: str

class Error(Exception):
    """wavemend could not do what was asked."""

class InputError(Error):
    """An input is damaged or holds no GPU code, or a filter or script does not apply to it."""

class RefusedError(Error):
    """A rewrite could not be shown to be safe."""

# The exit status, the text and the JSON.
_Report: TypeAlias = tuple[int, str, str]

def main(arguments: list[str]) -> int: ...
def audit(code: Code, checks: Checks, baseline: Document | None) -> _Report: ...
def fix(code: Code, checks: Checks, changes: Changes) -> tuple[_Report, bytes]: ...
def patch(
    code: Code, checks: Checks, edits: Document, is_script: bool
) -> tuple[_Report, bytes]: ...
def disassemble(code: Code, lines: bool, live: bool) -> tuple[str, list[str]]: ...
def sizes(code: Code, check: Document | None) -> _Report: ...
def info(code: Code) -> _Report: ...
def diff(old: Code, new: Code, stat: bool) -> _Report: ...
def write_atomically(path: str, bytes: bytes) -> None: ...
