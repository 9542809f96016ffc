"""`%undo`, `%redo` and `%steps`. Their arguments come from cells, so they reach only this kernel's steps."""

import re
from collections.abc import Mapping
from typing import Any

from cellwall.model.errors import ErrorCode, SandboxError
from cellwall.reports.cards import Bundle, report
from cellwall.reports.steps import outcome, step_list
from cellwall.session.cells.magic_lines import Magic
from cellwall.session.moves.undo import Undo

_USAGE = {
    "undo": "Use %undo, %undo n for the last n cells, or %undo --to step.",
    "redo": "%redo takes no argument but --force.",
    "steps": "Use %steps, or %steps name step checkpoint-name.",
}


async def serve_step_magic(undo: Undo, magic: Magic, parent: Mapping[str, Any]) -> Bundle:
    words = magic.argument.split()
    force = magic.name != "steps" and "--force" in words
    match [magic.name, *(word for word in words if not (force and word == "--force"))]:
        case ["undo"]:
            undone = await undo.undo(1, parent, force)
        case ["undo", count] if re.fullmatch(r"[0-9]{1,9}", count):
            undone = await undo.undo(int(count), parent, force)
        case ["undo", "--to", step]:
            undone = await undo.to(step, parent, force)
        case ["redo"]:
            undone = await undo.redo(parent, force)
        case ["steps"]:
            return step_list(await undo.settled(), undo.note())
        case ["steps", "name", step, _, *_]:
            name = (await undo.name(step, magic.argument.split(maxsplit=2)[2]))["name"]
            return report(f"Saved checkpoint {name!r}. %restore {name} returns to it.")
        case _:
            raise SandboxError(ErrorCode.INVALID_ARGUMENT, _USAGE[magic.name])
    return report(outcome(undone, "%redo"))
