"""How slow work tells its caller how far it has come."""

from collections.abc import Callable

# Called with the step's description, the amount done, and the total (0 when it is unknown).
Progress = Callable[[str, int, int], None]


def silent(step: str, done: int, total: int) -> None:
    """A `Progress` for callers who do not watch."""
