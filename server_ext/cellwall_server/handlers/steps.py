"""Listing and naming steps, and returning to one."""

from http import HTTPStatus

from cellwall.model import control_calls as api
from cellwall_server.bodies import Body, CheckpointChange
from cellwall_server.handlers.base import Handler
from cellwall_server.views import Json, checkpoint_view


class RedoOrder(Body):
    force: bool = False


class UndoOrder(RedoOrder):
    n: int = 1
    step: str | None = None


class Steps(Handler):
    needs = {"GET": ("read", "kernels")}

    async def get(self, sandbox: str) -> None:
        self.answer(await self.call(sandbox, api.Steps(settled=self.flag("settled"))))


class StepName(Handler):
    needs = {"POST": ("write", "kernels")}

    async def post(self, sandbox: str, step: str) -> None:
        summary = await self.call(sandbox, api.NameStep(step=step, name=self.body(CheckpointChange).name))
        self.answer(checkpoint_view(summary, self.parts.notebooks), HTTPStatus.CREATED)


class _Return(Handler):
    needs = {"POST": ("execute", "kernels")}

    def answer_undone(self, undone: Json) -> None:
        # A path outside the server's root is none of a client's business, so only its last part is given.
        paths = {
            key: [self.parts.notebooks.in_jupyter(each) or each.rpartition("/")[2] for each in undone[key]]
            for key in ("not_undone", "changed_inputs")
        }
        self.answer(undone | paths)


class Undo(_Return):
    async def post(self, sandbox: str) -> None:
        self.answer_undone(await self.call(sandbox, api.Undo(**self.body(UndoOrder).model_dump())))


class Redo(_Return):
    async def post(self, sandbox: str) -> None:
        self.answer_undone(await self.call(sandbox, api.Redo(force=self.body(RedoOrder).force)))
