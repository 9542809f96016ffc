"""What the kernel leaves for the agent around each cell."""

import json
import os
from contextlib import suppress

from cellwall_guest.protocol import paths
from cellwall_guest.protocol.board import Board

# Taken now, since a cell may replace them.
_dumps, _open, _replace, _waitid, _listdir = json.dumps, open, os.replace, os.waitid, os.listdir
_environ = os.environb
# With one of these, a cell could keep every later command from running.
_STARTS_PROGRAMS = (b"LD_", b"BASH_", b"SHELLOPTS", b"PYTHONHOME")


def has_children() -> bool:
    try:
        _waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except OSError:
        return False
    return True


class Notes:
    def __init__(self, board: Board) -> None:
        self._board = board
        self._given: dict[bytes, bytes] = {}
        self._own = set(_environ)
        self._variables: dict[bytes, bytes] = {}

    def begin(self, given: dict[str, str]) -> None:
        """`given` are the variables of the setting `env`."""
        self._given = {os.fsencode(name): os.fsencode(value) for name, value in given.items()}
        self._own = set(_environ)
        self.note_variables()

    def note_elders(self) -> None:
        """A timeout spares the processes that earlier cells started."""
        self._board.set_elders(
            [each for each in _listdir("/proc") if each.isdigit()] if has_children() else []
        )

    def note_variables(self) -> None:
        """Shell commands get those that cells have added, and none of ipykernel's, such as FORCE_COLOR."""
        added = {
            name: value
            for name, value in _environ.copy().items()
            if name not in self._own and not name.startswith(_STARTS_PROGRAMS)
        }
        if (variables := added | self._given) != self._variables:
            text = _dumps({os.fsdecode(name): os.fsdecode(value) for name, value in variables.items()})
            with suppress(OSError):
                with _open(draft := f"{paths.VARIABLES}.new", "w") as file:
                    file.write(text)
                _replace(draft, paths.VARIABLES)
                self._variables = variables
