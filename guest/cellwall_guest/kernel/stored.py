"""Has `%store` read its files afresh each time, since the host replaces them between cells."""

from typing import Any


class _NoCache(dict[object, object]):
    """IPython's own would take a file for unchanged if it was replaced within the same second."""

    def __setitem__(self, key: object, value: object) -> None:
        pass


def install(shell: Any) -> None:
    shell.db.cache = _NoCache()
