"""How often steps may be taken: they may cost a tenth of the time. No I/O.

The allowance grows by a tenth of every second, up to a limit, and a step spends its pause and its packing.
So a run of quick cells gets a step each, and a heap of many GiB gets one now and then.
"""

import time
from collections.abc import Callable

SLOW = 1.0  # Seconds. A cell that took so long is never run again for an undo.
_SHARE = 0.1
_MOST_SAVED = 10.0


class Pace:
    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self.cost = 0.0  # Of the latest step, in seconds.
        self._clock = clock
        self._allowance, self._as_of = _MOST_SAVED, clock()

    def _now(self) -> float:
        return min(_MOST_SAVED, self._allowance + (self._clock() - self._as_of) * _SHARE)

    def spend(self, seconds: float, *, is_new_step: bool = False) -> None:
        self._allowance, self._as_of = self._now() - seconds, self._clock()
        self.cost = seconds if is_new_step else self.cost + seconds

    def wait(self) -> float:
        """The seconds until another step can be afforded."""
        return max(0.0, min(self.cost, _MOST_SAVED) - self._now()) / _SHARE

    @property
    def interval(self) -> float:
        """Between steps, in the long run."""
        return self.cost / _SHARE
