"""Lets SIGINT raise only where ipykernel recovers from it.

ipykernel arms the signal a little before a handler's `try` and disarms it a little after. A
KeyboardInterrupt in those gaps ends the kernel, and gVisor's slower system calls widen them. So the
signal is only noted there, and raises inside the handler.

A signal reaches only the main thread, so a subshell's request is stopped by other means.
"""

import asyncio
import ctypes
import inspect
import signal
import sys
import threading
import traceback
from collections.abc import Awaitable, Callable
from types import FrameType
from typing import Any


def _raise_in_thread(thread: int, error: type[BaseException] | None) -> None:
    """It is raised when the thread next runs Python code. None takes back one that is still pending."""
    ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread), error and ctypes.py_object(error))


class Interrupts:
    def __init__(self) -> None:
        self._pending = False
        self._before: Any = signal.SIG_IGN
        # By request id: the thread, the handler's frame and its task.
        self._in_subshells: dict[str, tuple[int, FrameType, asyncio.Task[Any] | None]] = {}

    def arm(self) -> None:
        self._pending = False
        self._before = signal.signal(signal.SIGINT, self._note)

    def disarm(self) -> None:
        signal.signal(signal.SIGINT, self._before)

    def _note(self, number: int, frame: object) -> None:
        self._pending = True

    def stop_in_subshell(self, request: str) -> None:
        if (running := self._in_subshells.get(request)) is None:
            return
        thread, handler, task = running
        if any(frame is handler for frame, _ in traceback.walk_stack(sys._current_frames()[thread])):
            _raise_in_thread(thread, KeyboardInterrupt)
        elif task is not None:
            # The cell is awaiting, and an exception now would end the subshell's event loop.
            task.get_loop().call_soon_threadsafe(task.cancel)

    def raising_in(self, handler: Callable[..., Any]) -> Callable[..., Awaitable[None]]:
        async def interruptible(stream: Any, ident: Any, message: dict[str, Any]) -> None:
            in_subshell = threading.current_thread() is not threading.main_thread()
            # Not for a comm message that arrives while a cell awaits.
            is_armed = not in_subshell and signal.getsignal(signal.SIGINT) == self._note
            request, thread = message["header"]["msg_id"], threading.get_ident()
            if in_subshell:
                self._in_subshells[request] = (thread, sys._getframe(), asyncio.current_task())
            try:
                if is_armed:
                    signal.signal(signal.SIGINT, signal.default_int_handler)
                    if self._pending:
                        raise KeyboardInterrupt
                if inspect.isawaitable(result := handler(stream, ident, message)):
                    await result
            finally:
                if in_subshell:
                    self._in_subshells.pop(request, None)
                    _raise_in_thread(thread, None)
                if is_armed:
                    signal.signal(signal.SIGINT, self._note)

        return interruptible
