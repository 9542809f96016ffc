"""Packs one of the caller's functions for `call`. Pickles only ever go in: what comes back is JSON.

A pickle made by cloudpickle needs the same cloudpickle to load, and the sandbox may have another or none.
So both sides run the host's under a private name, and each pickle begins by installing it. That also
keeps it apart from a cloudpickle that the user's code imports and configures, on either side.
"""

import dis
import functools
import importlib
import inspect
import io
import marshal
import operator
import os
import pickle
import sys
import sysconfig
import textwrap
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from importlib.util import MAGIC_NUMBER
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import cloudpickle

from cellwall.model.errors import ErrorCode, SandboxError
from cellwall.sdk.execution import Execution
from cellwall_guest import calls

# Callers with different versions may share a sandbox.
_PRIVATE_NAME = "_cellwall_cloudpickle_" + cloudpickle.__version__.replace(".", "_")
# This is text, because a guest in an old checkpoint has no function that does it.
_INSTALL = """
import sys, types
if name not in sys.modules:
    module = types.ModuleType(name)
    exec(code, vars(module))
    sys.modules[name] = module
"""
_CLOUDPICKLE_CODE: CodeType = cloudpickle.cloudpickle.__loader__.get_code("cloudpickle.cloudpickle")

exec(_INSTALL, {"name": _PRIVATE_NAME, "code": _CLOUDPICKLE_CODE})
_cloudpickle: Any = sys.modules[_PRIVATE_NAME]
# These instructions decide which globals go in. By default they include those that a function only
# assigns to, and miss those that the body of a class inside it reads.
_cloudpickle.GLOBAL_OPS = (dis.opmap["LOAD_GLOBAL"], dis.opmap["LOAD_NAME"])


def _is_installed(module_name: str | None) -> bool:
    """Whether the sandbox can be expected to import this module, as it cannot the caller's own."""
    name = module_name or "__main__"
    if name.partition(".")[0] in {*sys.stdlib_module_names, "cellwall_guest", _PRIVATE_NAME}:
        return True
    file = getattr(sys.modules.get(name), "__file__", None) if name != "__main__" else None
    return file is not None and (
        bool({"site-packages", "dist-packages"} & set(Path(file).parts))
        or Path(file).is_relative_to(sysconfig.get_path("stdlib"))
    )


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)


def _bare_copy(function: FunctionType) -> FunctionType:
    """cloudpickle sends a copy by value, since no module has it under its name.

    It has no annotations or attributes, which may name things that the sandbox lacks.
    """
    code = function.__code__
    # After `import a.b` a function reads only `a`. cloudpickle looks for `b` among the function's own
    # names, so those of its comprehensions and inner functions are added after them.
    inner = [name for name in dict.fromkeys(_names(code)) if name not in code.co_names]
    code = code.replace(co_names=(*code.co_names, *inner))
    copy = FunctionType(code, function.__globals__, None, function.__defaults__, function.__closure__)
    for name in ("__name__", "__qualname__", "__module__", "__doc__", "__kwdefaults__"):
        setattr(copy, name, getattr(function, name))
    return copy


class _Packer(_cloudpickle.Pickler):  # type: ignore[misc]
    """Sends the caller's own functions by value, even those that the host could import by name."""

    def reducer_override(self, value: object) -> Any:
        # cloudpickle would send all that these hold, secrets included.
        if isinstance(value, type(os.environ)):
            raise pickle.PicklingError("os.environ stays on the host; pass the values that are needed")
        if isinstance(value, io.TextIOWrapper):
            raise pickle.PicklingError("an open file stays on the host; pass its contents")
        if isinstance(value, ModuleType):
            return importlib.import_module, (value.__name__,)
        if isinstance(value, CodeType):
            # cloudpickle's own form drops the file's name, which a traceback shows.
            return marshal.loads, (marshal.dumps(value),)
        if isinstance(value, FunctionType) and not _is_installed(value.__module__):
            value = _bare_copy(value)
        return super().reducer_override(value)


class _OnLoad:
    """Unpickles as the result of `function(*args)`. The arguments are loaded first, from left to right."""

    def __init__(self, function: Callable[..., object], *args: object) -> None:
        self._call = function, args

    def __reduce__(self) -> tuple[Callable[..., object], tuple[object, ...]]:
        return self._call


def pack(function: Callable[..., object], args: Sequence[object], kwargs: Mapping[str, object]) -> bytes:
    if not callable(function):
        message = f"call takes a function, not a {type(function).__name__}. run_code takes source text."
        raise SandboxError(ErrorCode.INVALID_ARGUMENT, message)
    install = _OnLoad(exec, _INSTALL, {"name": _PRIVATE_NAME, "code": _CLOUDPICKLE_CODE})
    call = functools.partial(function, *args, **kwargs)
    packed = io.BytesIO()
    packed.write(MAGIC_NUMBER)
    try:
        _Packer(packed, protocol=5).dump(_OnLoad(operator.getitem, (install, call), 1))
    except (pickle.PicklingError, TypeError, AttributeError, ValueError, RecursionError) as error:
        message = f"{_name(function)}, its arguments or a global that it reads cannot be sent: {error}."
        raise SandboxError(ErrorCode.INVALID_ARGUMENT, message) from error
    return packed.getvalue()


def _name(function: Callable[..., object]) -> str:
    return str(getattr(function, "__qualname__", type(function).__name__))


def as_comment(function: Callable[..., object]) -> str:
    """For the audit log and `to_notebook`, where the packed form would say nothing."""
    lines = [f"call({_name(function)})"]
    with suppress(OSError, TypeError):
        lines += textwrap.dedent(inspect.getsource(function)).splitlines()
    return "\n".join(f"# {line}".rstrip() for line in lines)


def cell_for(function: Callable[..., object], packed_at: str) -> str:
    wait = "await " if inspect.iscoroutinefunction(function) else ""
    return (
        f"{as_comment(function)}\nfrom cellwall_guest import calls as _cellwall\n"
        f"_cellwall.answer({wait}_cellwall.unpack({packed_at!r})())"
    )


def value_of(execution: Execution) -> Any:
    execution.raise_for_error()
    for result in reversed(execution.results):
        if isinstance(result.json, dict) and calls.ANSWER in result.json:
            return result.json[calls.ANSWER]
    raise SandboxError(
        ErrorCode.QUOTA_EXCEEDED,
        "The function's value did not come back: with what it printed, it is over the output_limit, or it "
        "has over a million values or 100 levels. Write it to a file in the sandbox, and read that.",
    )
