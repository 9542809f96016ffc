"""`%allow` and `%grants`. A cell can have the question put, and only a person can answer it."""

from cellwall.model.errors import ErrorCode, SandboxError
from cellwall.reports.cards import Bundle, grant_rows, report
from cellwall.session.core.cell import Cell
from cellwall.session.core.prompt import Prompt
from cellwall.session.grants.asking import ANSWERS, Asking, OpenRequest
from cellwall.session.grants.grants import Grants
from cellwall.workspace.claim import Claim

_SHORT = {"y": "yes", "a": "always", "n": "no"}
_TRIES = 3


class GrantMagics:
    def __init__(self, asking: Asking, grants: Grants, prompt: Prompt, claim: Claim) -> None:
        self._asking = asking
        self._grants = grants
        self._prompt = prompt
        self._claim = claim

    def listing(self) -> Bundle:
        waiting = [self._asking.describe(each) for each in self._asking.open()]
        rows = grant_rows([self._grants.describe(each) for each in self._grants.in_force], waiting)
        title = "Grants, and open requests" if rows else "No grants, and no open requests."
        notes = ["`cellwall grants revoke ID` withdraws a grant."] if self._grants.in_force else []
        return report(title, rows, ["Id", "Kind", "Subject", "For"], notes)

    async def allow(self, cell: Cell, argument: str) -> Bundle:
        requests = [self._asking.find(argument.lower())] if argument else self._asking.latest()
        if not requests:
            return report("No request is waiting. %grants lists what has been granted.")
        if not (cell.message.identities and cell.message.content.get("allow_stdin")):
            raise SandboxError(
                ErrorCode.NOT_ALLOWED,
                "Only a person can answer a request, and this client has no prompt. In a terminal, run: "
                f"cellwall allow {requests[0].id} --sandbox {self._claim.id}",
            )
        return report(
            "", notes=[await self._decide(cell, each) for each in requests if each in self._asking.open()]
        )

    async def _decide(self, cell: Cell, request: OpenRequest) -> str:
        described = self._asking.describe(request)
        question = f"Cellwall asks: {described['title']}\n{described['exposes']}\nyes, always or no: "
        host = None
        for _ in range(_TRIES):
            typed = (await self._prompt.ask(cell, question) or "").strip().lower()
            if (answer := _SHORT.get(typed, typed)) in ANSWERS:
                if answer != "no" and described["needs_host"]:
                    host = await self._prompt.ask(cell, "Cellwall asks: Which host may be sent it? ")
                if (grant := await self._asking.answer(request.id, answer, host=host)) is None:
                    return f"Not allowed: {request.wish.kind} {described['shown']}."
                scope = "this project" if answer == "always" else "this kernel"
                more = self._grants.describe(grant)["note"] or (
                    "Run the cell again. `%undo` first takes back what it has done."
                    if request.needs_rerun
                    else ""
                )
                return f"Allowed for {scope}: {grant.kind} {described['shown']}. {more}".strip()
        return f"Request {request.id} is still open, since the answer was not yes, always or no."
