"""Lets SIGINT raise only where ipykernel recovers from it.

ipykernel arms the signal a little before a handler's `try` and disarms it a little after. A
KeyboardInterrupt in those gaps ends the kernel, and gVisor's slower system calls widen them. So the
signal is only noted there, and raises inside the handler.
"""

import inspect
import signal
import threading
from collections.abc import Awaitable, Callable
from typing import Any


class Interrupts:
    def __init__(self) -> None:
        self._pending = False
        self._before: Any = signal.SIG_IGN

    def arm(self) -> None:
        self._pending = False
        self._before = signal.signal(signal.SIGINT, self._note)

    def disarm(self) -> None:
        signal.signal(signal.SIGINT, self._before)

    def _note(self, number: int, frame: object) -> None:
        self._pending = True

    def raising_in(self, handler: Callable[..., Any]) -> Callable[..., Awaitable[None]]:
        async def interruptible(*arguments: Any) -> None:
            # Not in a subshell, nor for a comm message that arrives while a cell awaits.
            is_armed = threading.current_thread() is threading.main_thread()
            is_armed = is_armed and signal.getsignal(signal.SIGINT) == self._note
            try:
                if is_armed:
                    signal.signal(signal.SIGINT, signal.default_int_handler)
                    if self._pending:
                        raise KeyboardInterrupt
                if inspect.isawaitable(result := handler(*arguments)):
                    await result
            finally:
                if is_armed:
                    signal.signal(signal.SIGINT, self._note)

        return interruptible
