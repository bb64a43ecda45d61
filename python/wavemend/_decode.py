"""Makes records from JSON, as their annotations say."""

import dataclasses
import types
from collections.abc import Callable, Iterable
from typing import Any, TypeVar, get_args, get_origin

Record = TypeVar("Record")

_DECODERS: dict[object, Callable[[Any], Any]] = {}


def decode_all(kind: type[Record], values: Iterable[Any]) -> tuple[Record, ...]:
    """Keys that `kind` has no field for are ignored."""
    return tuple(map(_decoder(kind), values))


def _decoder(kind: Any) -> Callable[[Any], Any]:
    if kind not in _DECODERS:
        _DECODERS[kind] = _make_decoder(kind)
    return _DECODERS[kind]


def _make_decoder(kind: Any) -> Callable[[Any], Any]:
    if isinstance(kind, type) and dataclasses.is_dataclass(kind):
        fields = [(field.name, _decoder(field.type)) for field in dataclasses.fields(kind)]
        return lambda value: kind(*[decode(value[name]) for name, decode in fields])
    if get_origin(kind) is tuple:
        item = _decoder(get_args(kind)[0])
        return lambda values: tuple(map(item, values))
    if get_origin(kind) is types.UnionType:
        present = _decoder(get_args(kind)[0])
        return lambda value: None if value is None else present(value)
    return lambda value: value
