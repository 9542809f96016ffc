"""Offers the tools, and the files that they wrote, over stdio."""

import asyncio
import functools
import inspect
import itertools
import os
import signal
from collections.abc import Awaitable, Callable
from contextlib import suppress
from importlib.metadata import version
from typing import Any

from mcp.server import MCPServer
from mcp.server.mcpserver import Context
from mcp.server.mcpserver.exceptions import ResourceError
from mcp.server.mcpserver.resources import FunctionResource
from mcp.types import CallToolResult, ToolAnnotations

from cellwall.mcp_server.answers import Answer, uri_of
from cellwall.mcp_server.descriptions import Facts
from cellwall.mcp_server.process_tools import ProcessTools
from cellwall.mcp_server.session import Joined, Session, join
from cellwall.mcp_server.tools import OneShotTools, StatefulTools
from cellwall.mcp_server.undo_tools import UndoTools
from cellwall.model.errors import SandboxError
from cellwall.model.tasks import beside
from cellwall.model.units import format_duration, format_size
from cellwall.sandbox.image_choice import ImageChoice
from cellwall.sdk import Artifact
from cellwall.sdk.launch import Plan
from cellwall.sealing.probe import probe
from cellwall.store.home import Home
from cellwall.store.images import current_image, open_image

_MAX_RESOURCE = 16 << 20
_PROGRESS_EVERY = 2


def _contents(artifact: Artifact) -> str | bytes:
    if artifact.size > _MAX_RESOURCE:
        raise ResourceError(
            f"The file is over {format_size(_MAX_RESOURCE)}. "
            f"The user can save it with: cellwall artifacts save {artifact.sha256[:12]}"
        )
    try:
        data = artifact.read()
    except SandboxError as error:
        raise ResourceError(error.message) from None
    if artifact.mime.startswith("text/") or artifact.mime.endswith(("json", "xml")):
        with suppress(UnicodeDecodeError):
            return data.decode()
    return data


async def _report_progress(context: Context[None, Any]) -> None:
    """A client that asked for it then knows that the call lives, and does not give up on it."""
    for seconds in itertools.count(_PROGRESS_EVERY, _PROGRESS_EVERY):
        await asyncio.sleep(_PROGRESS_EVERY)
        await context.report_progress(seconds, message=f"Running for {format_duration(seconds)}")


class _Server:
    def __init__(self, facts: Facts, tools: OneShotTools | StatefulTools) -> None:
        self._budget = facts.budget
        self.mcp: MCPServer[None] = MCPServer(
            "cellwall",
            version=version("cellwall"),
            instructions=facts.python(),
            log_level="WARNING",
            warn_on_duplicate_resources=False,
        )
        self.offer(tools.run_python, facts.python(), reaches_outside=facts.reaches_outside)
        self.offer(tools.run_command, facts.command(), reaches_outside=facts.reaches_outside)
        if isinstance(tools, StatefulTools):
            processes = ProcessTools(tools.sandbox, tools.limit)
            self.offer(processes.list_commands, reads_only=True)
            self.offer(processes.wait_command, reads_only=True)
            self.offer(processes.send_stdin, reaches_outside=facts.reaches_outside)
            self.offer(processes.kill_command)
            self.offer(tools.write_file)
            self.offer(tools.edit_file)
            self.offer(tools.read_file, reads_only=True)
            self.offer(tools.list_files, reads_only=True)
            self.offer(tools.checkpoint)
            self.offer(tools.restore)
            if facts.profile["steps"]:
                self.offer((undo_tools := UndoTools(tools.sandbox)).undo)
                self.offer(undo_tools.redo)

    def offer(
        self,
        tool: Callable[..., Awaitable[Answer]],
        description: str | None = None,
        reads_only: bool = False,
        reaches_outside: bool = False,
    ) -> None:
        @functools.wraps(tool)
        async def answer(context: Context[None, Any], **arguments: Any) -> CallToolResult:
            try:
                async with beside(_report_progress(context)):
                    given = await tool(**arguments)
            except SandboxError as error:
                given = Answer(error=error)
            if given.artifacts:
                self._publish(given)
                await context.notify_resources_changed()
            return given.result(self._budget)

        # The SDK builds a tool's schema from these two.
        context = inspect.Parameter("context", inspect.Parameter.KEYWORD_ONLY, annotation=Context)
        parameters = [*inspect.signature(tool).parameters.values(), context]
        vars(answer)["__signature__"] = inspect.Signature(parameters, return_annotation=CallToolResult)
        answer.__annotations__ = tool.__annotations__ | {"context": Context, "return": CallToolResult}
        self.mcp.add_tool(
            answer,
            description=description or inspect.getdoc(tool),
            annotations=ToolAnnotations(read_only_hint=reads_only, open_world_hint=reaches_outside),
        )

    def _publish(self, answer: Answer) -> None:
        """Each is added by itself, so that no URI reaches an artifact of another sandbox."""
        for each in answer.artifacts:
            read = functools.partial(_contents, each)
            self.mcp.add_resource(
                FunctionResource(uri=uri_of(each), name=each.path, mime_type=each.mime, fn=read)
            )


def _packages(plan: Plan) -> dict[str, str]:
    """Without sealing, which a client would not wait for."""
    if (profile := plan.settings.profile).root:
        image = ImageChoice(plan.home, None).current(plan.settings, None)
        return image.packages if image else {}
    return (
        current_image(Home.current(), profile.interpreter, profile.tools)
        or probe(Home.current(), profile.interpreter)
    ).packages


def _leave_on_signals(tidy: Callable[[], None] = lambda: None) -> None:
    """Cancelling would hang on the thread that reads stdin. The server's own sandboxes end with it."""

    def leave(number: int) -> None:
        try:
            tidy()
        finally:
            os._exit(128 + number)

    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        asyncio.get_running_loop().add_signal_handler(number, leave, number)


async def serve(plan: Plan, *, one_shot: bool, connect: str | None, budget: int) -> None:
    profile, limit = plan.settings.values(), plan.settings.limits.cell_timeout
    _leave_on_signals()
    if one_shot:
        facts = Facts("one-shot", profile, _packages(plan), budget)
        return await _Server(facts, OneShotTools(plan)).mcp.run_stdio_async()
    if connect is not None:
        sandbox = await join(connect)
        info = await sandbox.get_info()
        limit = min(filter(None, (limit, info.profile["cell_timeout"])), default=None)
        packages = open_image(Home.current(), str(info.image)).packages
        facts = Facts(
            "joined",
            info.profile | {"cell_timeout": limit, "steps": info.steps_kept, "network": info.network},
            packages,
            budget,
        )
        return await _Server(
            facts, StatefulTools(Joined(sandbox, connect).sandbox, limit, budget)
        ).mcp.run_stdio_async()
    session = Session(plan)
    _leave_on_signals(session.delete_checkpoints)

    async def reset() -> Answer:
        """Throw away every variable, process and file, and start with an empty sandbox. Checkpoints stay."""
        await session.reset()
        return Answer(
            "The sandbox was reset. Variables and files are gone; checkpoints can still be restored."
        )

    server = _Server(
        Facts("stateful", profile, _packages(plan), budget), StatefulTools(session.sandbox, limit, budget)
    )
    server.offer(reset)
    try:
        await server.mcp.run_stdio_async()
    finally:
        await session.close()
