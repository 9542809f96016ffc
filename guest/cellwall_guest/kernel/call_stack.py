"""Gives the main thread's Python frames one large block of memory.

CPython keeps frames in blocks of 16 KiB, and maps and unmaps one for each call that crosses a block's end.
Under gVisor that takes a hundred times as long as elsewhere, and is most of the time of a deep import.
"""

from collections.abc import Callable

# In words. Blocks double until a frame fits, so one just over 1 MiB leaves as much for those below it.
# Pages that are never touched cost nothing.
_STACK_SIZE = (1 << 17) + 1


def with_room(work: Callable[[], None]) -> None:
    def call() -> None:
        work()

    call.__code__ = call.__code__.replace(co_stacksize=_STACK_SIZE)
    call()
