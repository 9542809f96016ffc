"""Packs one of the caller's functions for `call`. Pickles only ever go in: what comes back is JSON."""

import dis
import functools
import importlib
import inspect
import io
import marshal
import pickle
import sys
import sysconfig
import textwrap
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from importlib.util import MAGIC_NUMBER
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

from cellwall.model.errors import ErrorCode, SandboxError
from cellwall.sdk.execution import Execution
from cellwall_guest import calls


def _is_installed(module_name: str | None) -> bool:
    """Whether the sandbox can be expected to import this module, as it cannot the caller's own."""
    name = module_name or "__main__"
    if name.partition(".")[0] in {*sys.stdlib_module_names, "cellwall_guest"}:
        return True
    file = getattr(sys.modules.get(name), "__file__", None) if name != "__main__" else None
    return file is not None and (
        bool({"site-packages", "dist-packages"} & set(Path(file).parts))
        or Path(file).is_relative_to(sysconfig.get_path("stdlib"))
    )


def _names(code: CodeType, *operations: str) -> Iterator[str]:
    for step in dis.get_instructions(code):
        if step.opname in operations:
            yield step.argval
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant, *operations)


def _submodules(values: Iterable[object], attributes: set[str]) -> Iterator[ModuleType]:
    """After `import a.b` a function reads only `a`, and importing that does not bring `b`."""
    for package in (each for each in values if isinstance(each, ModuleType)):
        names = (f"{package.__name__}.{name}" for name in attributes)
        found = [
            sys.modules[name] for name in names if name in sys.modules and name == sys.modules[name].__name__
        ]
        yield from found
        yield from _submodules(found, attributes)


class _Packer(pickle.Pickler):
    """Sends the caller's own functions by value, with just the globals that they read."""

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file, protocol=5)
        self._namespaces: dict[int, dict[str, Any]] = {}

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, ModuleType):
            return importlib.import_module, (value.__name__,)
        if isinstance(value, type) and value.__module__ == "__main__":
            raise pickle.PicklingError(
                f"the class {value.__name__} is the caller's; define it in the function"
            )
        if not isinstance(value, FunctionType) or _is_installed(value.__module__):
            return NotImplemented
        code, known = value.__code__, value.__globals__
        # Functions of one module go on sharing their globals.
        namespace = self._namespaces.setdefault(id(known), {"__name__": known.get("__name__")})
        read = {name: known[name] for name in _names(code, "LOAD_GLOBAL", "LOAD_NAME") if name in known}
        closure = [cell.cell_contents for cell in value.__closure__ or ()]
        attributes = set(_names(code, "LOAD_ATTR", "LOAD_METHOD"))
        state = {
            "globals": read,
            "closure": closure,
            "imports": list(_submodules([*read.values(), *closure], attributes)),
            "defaults": (value.__defaults__, value.__kwdefaults__),
        }
        # The state is set afterwards, since it may lead back to this function.
        return calls.new_function, (marshal.dumps(code), namespace), state, None, None, calls.fill_function


def pack(function: Callable[..., object], args: Sequence[object], kwargs: Mapping[str, object]) -> bytes:
    if not callable(function):
        message = f"call takes a function, not a {type(function).__name__}. run_code takes source text."
        raise SandboxError(ErrorCode.INVALID_ARGUMENT, message)
    packed = io.BytesIO()
    packed.write(MAGIC_NUMBER)
    try:
        _Packer(packed).dump(functools.partial(function, *args, **kwargs))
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
    wait = "await " * inspect.iscoroutinefunction(function)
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
