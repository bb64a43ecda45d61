"""What the functions return. Records are made from the report's JSON when they are first used."""

from __future__ import annotations

import builtins
import enum
import json
import os
from functools import cached_property
from typing import TYPE_CHECKING, Any

from . import _native, records
from ._decode import Record, decode_all

if TYPE_CHECKING:
    from ._arguments import Code


class Status(enum.IntEnum):
    """What a report comes to. The value is the command's exit status."""

    CLEAN = 0
    FAILED = 1
    """There is a finding, a mismatch or a difference."""
    UNANALYSED = 3
    """Nothing was found, but some code was not analysed."""


class Report:
    """The result of a function. `str` gives the text that the command prints."""

    def __init__(self, status: int, text: str, document: str) -> None:
        self.status = Status(status)
        self._text = text.removesuffix("\n")
        self._document = document

    @property
    def ok(self) -> bool:
        """Whether nothing failed and all code was analysed."""
        return self.status is Status.CLEAN

    @cached_property
    def json(self) -> dict[str, Any]:
        """What the command prints with ``--format json``."""
        document: dict[str, Any] = json.loads(self._document)
        return document

    def __bool__(self) -> bool:
        """The same as `ok`, so that ``assert audit(kernel)`` can fail."""
        return self.ok

    def __str__(self) -> str:
        return self._text

    def __repr__(self) -> str:
        return f"<wavemend.{type(self).__name__} {self.status.name}>"


class _ObjectReport(Report):
    """A report that lists code objects."""

    @cached_property
    def unanalysed(self) -> tuple[records.Unanalysed, ...]:
        """The code that was not read or not followed, of which nothing is known."""
        return self._items(records.Unanalysed, "unanalysed")

    def _objects(self, kind: type[Record]) -> tuple[Record, ...]:
        return decode_all(kind, (it | {"location": it} for it in self.json["objects"]))

    def _items(self, kind: type[Record], key: str) -> tuple[Record, ...]:
        """The lists under `key` of all objects, joined."""
        objects = self.json["objects"]
        return decode_all(kind, (item | {"location": it} for it in objects for item in it[key]))


class AuditReport(_ObjectReport):
    """What `audit` found."""

    @cached_property
    def findings(self) -> tuple[records.Finding, ...]:
        """The findings that are shown and that no baseline accepts, by object and function."""
        return self._items(records.Finding, "findings")

    @property
    def lds_accesses(self) -> records.LdsCoverage:
        """How far the race check got."""
        return decode_all(records.LdsCoverage, [self.json["summary"]["lds_accesses"]])[0]


class Rewrite(_ObjectReport):
    """A repaired or patched file, which the other functions take as their input.

    It is not `ok` if an error remains, a member was refused, or code was not analysed.
    """

    def __init__(
        self, status: int, text: str, document: str, contents: builtins.bytes, code: Code
    ) -> None:
        super().__init__(status, text, document)
        self.bytes = contents
        """The new file, of the same kind as the input. With nothing to change, it is the input."""
        self._code = code._replace(contents=None)

    @property
    def changed(self) -> bool:
        """Whether `bytes` differ from the input."""
        return bool(self.json["summary"]["changed"])

    @cached_property
    def repaired(self) -> tuple[records.Finding, ...]:
        """The findings that were repaired. `repair` is the change that was made."""
        return self._items(records.Finding, "repaired")

    @cached_property
    def remaining(self) -> tuple[records.Finding, ...]:
        """The findings that could not be repaired."""
        return self._items(records.Finding, "remaining")

    @cached_property
    def older(self) -> tuple[records.Finding, ...]:
        """The findings that were there before a patch or a forcing, and were left alone."""
        return self._items(records.Finding, "older")

    @cached_property
    def notices(self) -> tuple[records.Notice, ...]:
        """What to know about a patch, such as the live registers that it writes."""
        return self._items(records.Notice, "notices")

    @property
    def refusals(self) -> tuple[str, ...]:
        """Why each member that `fix` had to leave as it was could not be rewritten."""
        return tuple(it["refused"] for it in self.json["objects"] if it["refused"])

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write `bytes` to `path`. After a failure or a kill, `path` is as it was."""
        _native.write_atomically(os.fsdecode(path), self.bytes)


class SizeReport(_ObjectReport):
    """What `sizes` measured. It is not `ok` if any problem is an error."""

    @cached_property
    def symbols(self) -> tuple[records.Symbol, ...]:
        """Every function, by object and address."""
        return self._items(records.Symbol, "symbols")

    @cached_property
    def problems(self) -> tuple[records.Problem, ...]:
        """Those of the symbols, and then the manifest's entries that match none."""
        vanished = decode_all(records.Problem, self.json["vanished"])
        return self._items(records.Problem, "problems") + vanished


class Info(_ObjectReport):
    """What `info` found."""

    @cached_property
    def objects(self) -> tuple[records.CodeObject, ...]:
        """Every code object."""
        return self._objects(records.CodeObject)

    @cached_property
    def kernels(self) -> tuple[records.Kernel, ...]:
        """The kernels of all objects."""
        return self._items(records.Kernel, "kernels")


class Diff(_ObjectReport):
    """What `diff` found. It is `ok` if nothing differs."""

    @cached_property
    def objects(self) -> tuple[records.ObjectDiff, ...]:
        """Every code object of either input."""
        return self._objects(records.ObjectDiff)

    @cached_property
    def functions(self) -> tuple[records.FunctionDiff, ...]:
        """The functions that differ, in the objects that both inputs have."""
        return self._items(records.FunctionDiff, "functions")


class DiffStat(Report):
    """The summary of two builds. Each list has what matters most first."""

    @cached_property
    def targets(self) -> tuple[records.Change, ...]:
        """The bytes of code for each target."""
        return self._list(records.Change, "targets")

    @cached_property
    def sizes(self) -> tuple[records.FunctionChange, ...]:
        """The functions whose size differs."""
        return self._list(records.FunctionChange, "sizes")

    @cached_property
    def resources(self) -> tuple[records.FunctionChange, ...]:
        """The changes in registers, memory, spills and occupancy."""
        return self._list(records.FunctionChange, "resources")

    @cached_property
    def added(self) -> tuple[records.FunctionChange, ...]:
        """The new functions, on the targets that both builds have."""
        return self._list(records.FunctionChange, "added")

    @cached_property
    def removed(self) -> tuple[records.FunctionChange, ...]:
        """The functions that are gone, on the targets that both builds have."""
        return self._list(records.FunctionChange, "removed")

    @cached_property
    def new_findings(self) -> tuple[records.Fault, ...]:
        """The rules that a function breaks only in the new build."""
        return self._list(records.Fault, "new_findings")

    @cached_property
    def gone_findings(self) -> tuple[records.Fault, ...]:
        """The rules that a function breaks only in the old build."""
        return self._list(records.Fault, "gone_findings")

    def _list(self, kind: type[Record], key: str) -> tuple[Record, ...]:
        return decode_all(kind, self.json["stat"][key])
