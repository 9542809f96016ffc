"""What is asked of `builder`, which makes a wheel from a source in a workshop or in a kernel's sandbox."""

import json
from dataclasses import asdict, dataclass

ANSWER = "answer.json"  # In `out`, with `needs`, if the build wants other requirements than it was given.
MOST_ROUNDS = 3  # For those that its pyproject.toml lists, for those that its backend adds, and to build.


@dataclass(frozen=True)
class Task:
    source: str  # A folder or an archive.
    sites: list[str]  # The folders of the packages that it may use.
    given: list[str] | None  # The requirements that those meet. None if it must make do with them.
    is_editable: bool
    out: str

    def to_json(self) -> str:
        return json.dumps(asdict(self))
