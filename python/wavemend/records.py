"""The items of reports. Their fields are the keys of the command's JSON.

An address is a virtual address in the code object. A name is a symbol as stored, not demangled.
"""

from dataclasses import dataclass
from typing import Literal, TypeAlias

Severity: TypeAlias = Literal["error", "warning", "note"]
Quantity: TypeAlias = Literal[
    "size", "vgprs", "agprs", "sgprs", "lds", "scratch", "spills", "occupancy"
]


@dataclass(frozen=True)
class Location:
    """Where a code object is: the input, the member inside it, and what it was built for."""

    path: str
    member: str | None
    target: str | None


@dataclass(frozen=True)
class SourceLine:
    """A line of the source, from the debug data."""

    file: str
    line: int

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"


@dataclass(frozen=True)
class Instruction:
    """An instruction's address and text."""

    address: int
    instruction: str


@dataclass(frozen=True)
class Related(Instruction):
    """A branch on a finding's path, its compare, or the last barrier before a race."""

    role: str
    target: int | None
    label: str | None


@dataclass(frozen=True)
class Distance:
    """How far the consumer is from the producer. `needed` is None if no distance is enough."""

    found: int
    needed: int | None
    unit: str


@dataclass(frozen=True)
class ByteRange:
    """Bytes of LDS. `end` is past the last."""

    start: int
    end: int


@dataclass(frozen=True)
class SampledArgument:
    """A word of the kernel's arguments that decided a branch or an address."""

    offset: int
    name: str | None
    value: int
    is_pointer: bool


@dataclass(frozen=True)
class Event(Instruction):
    """What one wave does, in the timeline of a race."""

    wave: int
    is_barrier: bool
    remark: str


@dataclass(frozen=True)
class Witness:
    """The launch in which a race occurs."""

    kernel: str
    waves: tuple[int, ...]
    bytes: ByteRange
    shape: tuple[int, ...]
    is_shape_guessed: bool
    workgroup_id: int
    arguments: tuple[SampledArgument, ...]
    is_forced: bool
    timeline: tuple[Event, ...]


@dataclass(frozen=True)
class Finding:
    """A broken rule. `instruction` is the consumer, which comes too early after `producer`."""

    rule: str
    severity: Severity
    message: str
    function: str
    offset: int
    address: int
    instruction: str
    source: SourceLine | None
    producer: Instruction | None
    producer_source: SourceLine | None
    register: str | None
    distance: Distance | None
    repair: str | None
    later_consumers: tuple[int, ...]
    path: tuple[int, ...]
    related: tuple[Related, ...]
    witness: Witness | None
    location: Location

    def __str__(self) -> str:
        return f"{self.severity}[{self.rule}]: {self.function}+{self.offset:#x}: {self.message}"


@dataclass(frozen=True)
class Unanalysed:
    """Code that was not read or not followed. With no function, it is a whole member."""

    reason: str
    function: str | None
    address: int | None
    location: Location


@dataclass(frozen=True)
class LdsCoverage:
    """How many LDS instructions the race check looked at, and why not the others."""

    checked: int
    data_dependent: int
    not_reached: int


@dataclass(frozen=True)
class Notice:
    """What to know about a patch. `offset` is in the input's function."""

    kind: str
    message: str
    function: str
    offset: int | None
    location: Location


@dataclass(frozen=True)
class Argument:
    """A kernel's argument."""

    name: str | None
    kind: str
    offset: int
    size: int


@dataclass(frozen=True)
class Kernel:
    """A kernel's resources. What the code object does not record is None.

    `lds_bytes` includes `dynamic_lds_bytes`, which are known only for a Triton kernel.
    """

    name: str
    address: int
    vgprs: int
    agprs: int
    sgprs: int | None
    lds_bytes: int
    dynamic_lds_bytes: int | None
    scratch_bytes: int
    dynamic_stack: bool
    vgpr_spills: int | None
    sgpr_spills: int | None
    wave_size: int
    max_workgroup_size: int | None
    occupancy: int
    descriptor: dict[str, int]
    arguments: tuple[Argument, ...] | None
    location: Location


@dataclass(frozen=True)
class CodeObject:
    """One AMDGPU ELF file. `version` is None if it cannot be opened."""

    version: int | None
    relocatable: bool
    bytes: int
    code_bytes: int
    functions: int
    location: Location


@dataclass(frozen=True)
class Symbol:
    """A function and the bytes of its code."""

    name: str
    address: int
    size: int
    kernel: bool
    location: Location


@dataclass(frozen=True)
class Problem:
    """A symbol that disagrees with its code or with the manifest's entry at `line`."""

    rule: str
    severity: Severity
    message: str
    name: str
    target: str | None
    quantity: Quantity
    expected: int | None
    actual: int | None
    line: int | None


@dataclass(frozen=True)
class ResourceChange:
    """A figure of `Kernel`, or a field of the descriptor, that differs."""

    resource: str
    old: int
    new: int


@dataclass(frozen=True)
class PropertyChange:
    """An entry of the metadata that differs, is new or is gone."""

    property: str
    old: str | None
    new: str | None


@dataclass(frozen=True)
class DiffLine:
    """An instruction, with its `old` and `new` address. One is None if it was added or removed."""

    text: str
    old: int | None
    new: int | None


@dataclass(frozen=True)
class FunctionDiff:
    """A function that differs. A size is None if it is new, or gone."""

    name: str
    old_size: int | None
    new_size: int | None
    resources: tuple[ResourceChange, ...]
    properties: tuple[PropertyChange, ...]
    hunks: tuple[tuple[DiffLine, ...], ...]
    location: Location


@dataclass(frozen=True)
class ObjectDiff:
    """What became of a code object."""

    state: Literal["same", "changed", "added", "removed", "unanalysed"]
    properties: tuple[PropertyChange, ...]
    location: Location


@dataclass(frozen=True)
class Change:
    """A quantity of a target's code in two builds."""

    target: str
    quantity: Quantity
    old: int
    new: int


@dataclass(frozen=True)
class FunctionChange(Change):
    """A quantity of a function in two builds."""

    function: str


@dataclass(frozen=True)
class Fault:
    """A rule that a function breaks in only one of two builds."""

    rule: str
    severity: Severity
    target: str
    function: str
