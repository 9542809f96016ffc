"""The functions that the sandbox's caller has exposed. Call one as `host.name(...)`.

`host.functions()` gives each one's signature and docstring. Only JSON crosses, each way.
"""

import builtins as _builtins
import inspect as _inspect
from typing import Any as _Any

from cellwall_guest.kernel.host_line import ask as _ask


class HostError(Exception):
    """A host function failed, or could not be called. `type` is the name of the exception on the host."""

    type = "HostError"


def _answer(question: dict[str, _Any]) -> _Any:
    try:
        answer = _ask(question)
    except OSError:
        raise HostError("The call was cut off, as by a sleep or a restore. It may have run.") from None
    if "error" not in answer:
        return answer["value"]
    name, usual = answer["error"], getattr(_builtins, answer["builtin"], Exception)
    # So that `except ValueError` works as it would for a local function.
    bases = (HostError,) if usual is Exception else (HostError, usual)
    members = {"type": name, "__init__": Exception.__init__, "__str__": Exception.__str__}
    raise (HostError if name == "HostError" else type(name, bases, members))(answer["message"])


class _Verbatim(str):
    def __repr__(self) -> str:
        return str(self)


class _Function:
    def __init__(self, name: str) -> None:
        self.__name__ = name

    def __call__(self, /, *args: object, **kwargs: object) -> _Any:
        return _answer({"call": self.__name__, "args": args, "kwargs": kwargs})

    def _described(self) -> _Any:
        return _answer({"describe": self.__name__})

    @property
    def __doc__(self) -> str:  # type: ignore[override]
        return str(self._described()["doc"])

    @property
    def __signature__(self) -> _inspect.Signature:
        told, parameter = self._described(), _inspect.Parameter

        def shown(text: str | None) -> object:
            return parameter.empty if text is None else _Verbatim(text)

        parameters = [
            parameter(name, getattr(parameter, kind), default=shown(default), annotation=shown(annotation))
            for name, kind, default, annotation in told["parameters"]
        ]
        return _inspect.Signature(parameters, return_annotation=shown(told["returns"]))

    def __repr__(self) -> str:
        return f"<host function {self.__name__}{self.__signature__}>"


def functions() -> dict[str, dict[str, str]]:
    """By name, each function's `signature` and `doc`."""
    found = map(_Function, _answer({"list": True}))
    return {each.__name__: {"signature": str(each.__signature__), "doc": each.__doc__} for each in found}


def __getattr__(name: str) -> _Function:
    if name.startswith("_"):
        raise AttributeError(name)
    return _Function(name)


def __dir__() -> list[str]:
    return ["HostError", "functions", *_answer({"list": True})]
