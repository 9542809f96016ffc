"""Asks for a variable that the notebook's or the project's own code reads, and keeps those that are given."""

import os
import sys

from cellwall_guest.kernel.ask_line import ask

TYPE_CHECKING = False  # Importing `typing` would slow every start.
if TYPE_CHECKING:
    from typing import Any

_GO_BETWEENS = ("os", "posixpath", "collections", "_collections_abc")
_PATH = "PYTHONPATH"
_given: dict[str, str] = {}


class _Variables(dict[bytes, bytes]):
    """What `os.environ` keeps its values in. A name that is there costs nothing more."""

    def __missing__(self, key: bytes) -> bytes:
        from cellwall_guest.kernel.callers import is_own_code

        name = os.fsdecode(key)
        is_asked = name not in _given and is_own_code(sys._getframe(), _GO_BETWEENS)
        if not is_asked or (value := ask("variable", name)) is None:
            raise KeyError(key)
        os.environ[name] = _given[name] = value
        return os.fsencode(value)

    def __reduce__(self) -> "Any":
        return dict, (dict(self),)


def install() -> None:
    environ: Any = os.environ
    if type(environ._data) is dict:
        environ._data = os.environb._data = _Variables(environ._data)  # type: ignore[attr-defined]


def follow(granted: dict[str, str]) -> None:
    """These are all that the host gives now. A value that a cell has set stays."""
    present = os.environ.copy()
    for name, value in list(_given.items()):
        if granted.get(name) != value and present.get(name) == _given.pop(name):
            del os.environ[name], present[name]
    for name in granted.keys() - _given.keys():
        _given[name] = granted[name]
        if name == _PATH:
            sys.path[:0] = [each for each in granted[name].split(":") if each not in sys.path]
        if name not in present:
            os.environ[name] = granted[name]
