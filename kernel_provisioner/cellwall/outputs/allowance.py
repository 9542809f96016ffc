"""How much sanitising one message may cost. The filter runs on the supervisor's event loop."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

Scripts = Literal["ask", "frame", "block"]
# By a chart library's name, its id and its compressed script in base64, if the host has it.
Libraries = Callable[[str], tuple[str, str] | None]

MAX_CHARACTERS = 24 * 2**20
MAX_STEPS = 150_000


class TooComplex(Exception):
    """The message has used up its allowance, or its markup is nested too deeply."""


@dataclass
class Allowance:
    """Shared by all the markup in a message, so that many small parts cost no more than a large one.

    A step is about as dear as one tag, attribute or CSS declaration.
    """

    scripts: Scripts
    characters: int = MAX_CHARACTERS
    steps: int = MAX_STEPS
    libraries: Libraries = lambda name: None
    page_helps: bool = False  # Whether it goes to a page with our extension, which supplies those.

    def spend(self, *, characters: int = 0, steps: int = 0) -> None:
        if characters > self.characters or steps > self.steps:
            raise TooComplex
        self.characters -= characters
        self.steps -= steps
