"""Gives the supervisor's magics completion and help, and explains a call that reached the interpreter."""

from typing import Any

from cellwall_guest.protocol.magics import HELP


def install(shell: Any) -> None:
    for name, text in HELP.items():
        shell.register_magic_function(_misplaced(name, text), "line", name)


def _misplaced(name: str, text: str) -> Any:
    def magic(line: str) -> None:
        from IPython.core.error import UsageError

        raise UsageError(
            f"%{name} is served from outside the sandbox, so it must be a whole cell or among a cell's "
            "first or last lines, and not indented."
        )

    magic.__name__, magic.__doc__ = name, text
    return magic
