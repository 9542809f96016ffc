"""Turns JSON into typed values, checking it against their annotations. This is the border for calls."""

from dataclasses import fields, is_dataclass
from functools import cache
from types import NoneType, UnionType
from typing import Any, get_args, get_origin, get_type_hints


@cache
def _fields_of(kind: type) -> dict[str, Any]:
    hints = get_type_hints(kind)
    return {field.name: hints[field.name] for field in fields(kind)}


def checked(value: Any, kind: Any) -> Any:
    """Raises ValueError. A field that the class lacks is passed over, so a later release may add one."""
    origin, inner = get_origin(kind), get_args(kind)
    if origin is UnionType and inner[1] is NoneType:
        return None if value is None else checked(value, inner[0])
    if origin is list and type(value) is list:
        return [checked(each, inner[0]) for each in value]
    if origin is tuple and type(value) is list and len(value) == len(inner):
        return tuple(map(checked, value, inner))
    if origin is dict and type(value) is dict:
        return {name: checked(each, inner[1]) for name, each in value.items()}
    if isinstance(kind, type) and is_dataclass(kind) and type(value) is dict:
        return kind(**{name: checked(value.get(name), each) for name, each in _fields_of(kind).items()})
    if type(value) is kind or (value is None and kind is None):
        return value
    raise ValueError(f"a {type(value).__name__} stands where a {getattr(kind, '__name__', kind)} belongs")


def plain(value: Any) -> dict[str, Any]:
    """For json's `default`."""
    return {name: getattr(value, name) for name in _fields_of(value.__class__)}
