"""How slow work tells its caller how far it has come."""

import sys
import time
from collections.abc import Callable

# Called with the step's description, the amount done, and the total (0 when it is unknown).
Progress = Callable[[str, int, int], None]
_SECONDS_BETWEEN = 2


def silent(step: str, done: int, total: int) -> None:
    """A `Progress` for callers who do not watch."""


def log(line: str) -> None:
    print(f"[Cellwall] {line}", file=sys.stderr, flush=True)


class Lines:
    """A `Progress` that gives a line for each step, and now and then within a long one."""

    def __init__(self, say: Callable[[str], None]) -> None:
        self._say = say
        self._step, self._time = "", 0.0

    def __call__(self, step: str, done: int, total: int) -> None:
        if step != self._step or time.monotonic() - self._time > _SECONDS_BETWEEN:
            self._step, self._time = step, time.monotonic()
            self._say(f"{step}: {done / total:.0%}" if done and total else step)
