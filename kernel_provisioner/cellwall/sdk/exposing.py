"""Serves one of the caller's functions to a sandbox. The arguments are hostile, and are checked first."""

import asyncio
import functools
import inspect
import json
import keyword
import logging
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import Any

from cellwall.client.calls import Calls, Line
from cellwall.model import control_calls as api
from cellwall.model.errors import ErrorCode, SandboxError
from cellwall.model.tasks import Tasks
from cellwall.sdk.waiting import Errand
from cellwall_guest.protocol.outside import MOST_CALLS_AT_ONCE, MOST_IN_A_CALL

Json = dict[str, Any]
_log = logging.getLogger(__name__)
_TAKEN = ("functions", "HostError")
_LONGEST_MESSAGE = 2000
_AGAIN_AFTER = 2


def _refusal(message: str) -> SandboxError:
    return SandboxError(ErrorCode.INVALID_ARGUMENT, message)


def _annotation(value: object) -> str | None:
    return None if value is inspect.Parameter.empty else inspect.formatannotation(value)


def _default(value: object) -> str | None:
    """Any but a number or a constant may be a credential."""
    is_plain = value is None or type(value) in (bool, int, float)
    return None if value is inspect.Parameter.empty else repr(value) if is_plain else "..."


def _failure(error: BaseException) -> Json:
    is_usual = (kind for kind in type(error).__mro__ if kind.__module__ == "builtins")
    builtin = next((kind for kind in is_usual if not issubclass(kind, BaseExceptionGroup)), Exception)
    name = builtin.__name__ if issubclass(builtin, Exception) else ""
    return {"error": type(error).__name__, "builtin": name, "message": str(error)[:_LONGEST_MESSAGE]}


class Exposed:
    def __init__(self, function: Callable[..., object], name: str | None) -> None:
        from pydantic import TypeAdapter

        if not callable(function):
            raise _refusal(f"expose takes a function, not {type(function).__name__}.")
        inner = function.func if isinstance(function, functools.partial) else function
        self.name = str(name or getattr(inner, "__name__", ""))
        if (
            not self.name.isidentifier()
            or keyword.iskeyword(self.name)
            or self.name[0] == "_"
            or self.name in _TAKEN
        ):
            raise _refusal(f"{self.name!r} cannot name a host function. Give another as `name`.")
        try:
            whole = inspect.signature(function, eval_str=True)
            # What a partial has filled in is the caller's own, and not for the sandbox to change.
            self._fixed = set(function.keywords) if isinstance(function, functools.partial) else set()
            self._signature = whole.replace(
                parameters=[each for each in whole.parameters.values() if each.name not in self._fixed]
            )
            self._checks: dict[str, TypeAdapter[Any]] = {
                each.name: TypeAdapter(each.annotation)
                for each in self._signature.parameters.values()
                if each.annotation is not each.empty
            }
        except Exception as error:
            reason = str(error).partition("\n")[0].partition(". ")[0]
            raise _refusal(
                f"The signature of {self.name} cannot be checked against JSON: {reason}."
            ) from None
        self._function, self._doc = function, inspect.getdoc(inner) or ""
        self._threads = ThreadPoolExecutor(MOST_CALLS_AT_ONCE, "cellwall-function")

    def _described(self) -> Json:
        parameters = [
            [each.name, each.kind.name, _default(each.default), _annotation(each.annotation)]
            for each in self._signature.parameters.values()
        ]
        return {
            "doc": self._doc,
            "parameters": parameters,
            "returns": _annotation(self._signature.return_annotation),
        }

    def _checked(self, name: str, value: object) -> object:
        from pydantic import ValidationError

        try:
            return self._checks[name].validate_json(json.dumps(value), strict=True)
        except ValidationError as error:
            first = error.errors()[0]
            raise TypeError(f"{'.'.join(map(str, (name, *first['loc'])))}: {first['msg']}") from None

    def _bound(self, args: list[object], kwargs: Json) -> inspect.BoundArguments:
        try:
            if fixed := self._fixed & kwargs.keys():
                raise TypeError(f"got an unexpected keyword argument {min(fixed)!r}")
            bound = self._signature.bind(*args, **kwargs)
            for name in self._checks.keys() & bound.arguments.keys():
                value, parameter = bound.arguments[name], self._signature.parameters[name]
                if parameter.kind is parameter.VAR_POSITIONAL:
                    bound.arguments[name] = tuple(self._checked(name, each) for each in value)
                elif parameter.kind is parameter.VAR_KEYWORD:
                    bound.arguments[name] = {key: self._checked(name, each) for key, each in value.items()}
                else:
                    bound.arguments[name] = self._checked(name, value)
        except TypeError as error:
            raise TypeError(f"{self.name}(): {error}") from None
        return bound

    async def _answer(self, call: Json) -> Json:
        try:
            bound = self._bound(call["args"], call["kwargs"])
            run = functools.partial(self._function, *bound.args, **bound.kwargs)
            if inspect.iscoroutinefunction(self._function):
                value = await run()  # type: ignore[misc]
            else:
                failure, value = await asyncio.get_running_loop().run_in_executor(self._threads, _caught, run)
                if failure is not None:
                    return failure
                value = await value if inspect.isawaitable(value) else value
            if len(json.dumps(value, allow_nan=False)) > MOST_IN_A_CALL:
                raise ValueError(f"The value of {self.name} is over {MOST_IN_A_CALL >> 20} MiB as JSON.")
        except (Exception, SystemExit) as error:
            _log.debug("The host function %s failed", self.name, exc_info=True)
            return _failure(error)
        return {"value": value}

    async def offer(self, control: Calls) -> Errand:
        """Returns once the sandbox can call it."""
        ready: Future[None] = Future()
        ready.set_running_or_notify_cancel()
        errand = Errand(self._serve(control, ready))
        await asyncio.wrap_future(ready)
        return errand

    async def _serve(self, control: Calls, ready: "Future[None]") -> None:
        while True:
            try:
                async with control.line(api.Expose(name=self.name, described=self._described())) as line:
                    await line.hear()
                    if not ready.done():
                        ready.set_result(None)
                    await self._take_calls(line)
            except SandboxError as error:
                if not ready.done():
                    return ready.set_exception(error)
                if error.code != ErrorCode.BACKEND_UNAVAILABLE:
                    return None
            await asyncio.sleep(_AGAIN_AFTER)  # A server's connection broke.

    async def _take_calls(self, line: Line) -> None:
        async def serve(call: Json) -> None:
            answer = await self._answer(call)
            with suppress(OSError):
                await line.say({"id": call["id"], "answer": answer})

        async with Tasks() as running:
            while True:
                running.start(serve(await line.hear()))


def _caught(run: Callable[[], object]) -> tuple[Json | None, Any]:
    """In a thread. asyncio cannot carry every exception out of one."""
    try:
        return None, run()
    except BaseException as error:
        _log.debug("A host function failed", exc_info=True)
        return _failure(error), None
