"""Has Python ask the host for a variable or a path that the sandbox lacks, where cells may ask.

Nothing here is relied on: the host alone decides what is given. Every Python in the sandbox imports this as
it starts, so the rest is imported when it is needed.
"""

import os

from cellwall_guest.protocol import paths

TYPE_CHECKING = False  # Importing `typing` would slow every start.
if TYPE_CHECKING:
    from typing import Any


def install() -> None:
    if os.path.exists(paths.ASKING):
        from cellwall_guest.kernel import missing_paths, variables

        missing_paths.install()
        variables.install()


def follow(layout: "dict[str, Any] | None") -> None:
    """`layout` is for `missing_paths`, here and in child processes. None if cells may not ask."""
    if layout is not None:
        import json

        from cellwall_guest.kernel import missing_paths

        with open(draft := f"{paths.ASKING}.new", "w") as file:
            json.dump(layout, file)
        os.replace(draft, paths.ASKING)
        missing_paths.layout.clear()
        install()
