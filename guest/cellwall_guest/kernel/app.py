"""The stock ipykernel, started with the few hooks that a restored interpreter needs."""

import importlib
import logging
import os
import subprocess
import sys
import time
import traceback
from contextlib import nullcontext, suppress
from functools import partial
from typing import Any

import zmq
from ipykernel.ipkernel import IPythonKernel
from ipykernel.kernelapp import IPKernelApp
from traitlets.config import Config

from cellwall_guest.kernel import (
    ask_line,
    asking,
    call_stack,
    callers,
    charts,
    direct,
    holding,
    intents,
    internals,
    magics,
    pip,
    refresh,
    renames,
    sealed_widgets,
    sockets,
    spare,
    startup,
    stored,
    variables,
    warming,
    widgets,
)
from cellwall_guest.kernel.channel import Channel
from cellwall_guest.kernel.heap import Heap
from cellwall_guest.kernel.interrupts import Interrupts
from cellwall_guest.kernel.news import News
from cellwall_guest.kernel.notes import Notes, has_children
from cellwall_guest.kernel.preload import recording
from cellwall_guest.kernel.preload.first_import import first_imports
from cellwall_guest.kernel.streams import SandboxStream
from cellwall_guest.protocol import paths, sealed
from cellwall_guest.protocol.board import Board
from cellwall_guest.protocol.frames import Lane
from cellwall_guest.protocol.ports import ADDRESS, PORTS

_REFRESH = "cellwall_refresh_request"

# An ordinary kernel finds this cache in the user's home. Without it, each first Tab would take seconds.
_FILL_COMPLETION_CACHE = """
import jedi
for code in ("z", "''.", "[].", "import os; os.path.", "import typing; typing."):
    [each.type for each in jedi.Interpreter(code, [{}]).complete()]
"""
# Seconds of CPU for this module's imports. Under emulation, filling that cache would take minutes.
_SLOWEST_NATIVE_START = 4


class SandboxKernel(IPythonKernel):
    board: Board
    news: News
    notes: Notes

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        internals.require("ipykernel", self, "control_handlers", "shell_handlers", "comm_manager", "session")
        internals.require("ipykernel", self.comm_manager, "comms")
        self._interrupts = Interrupts()
        self._heap = Heap()
        self.control_handlers[_REFRESH] = self._refresh
        self.control_handlers["cellwall_let_go_request"] = self._let_go
        self.control_handlers["cellwall_line_request"] = self._tell_line
        self.control_handlers["cellwall_variables_request"] = self._take_variables
        self.shell_handlers["cellwall_spare_request"] = self._prepare_spare
        self.control_handlers["cellwall_interrupt_request"] = self._interrupt_subshell
        # ipykernel 6 would not answer at all.
        self.control_handlers.setdefault("create_subshell_request", self._refuse_subshell)
        for name, handler in self.shell_handlers.items():
            if name not in ("kernel_info_request", "history_request", "comm_info_request"):
                self.shell_handlers[name] = self._interrupts.raising_in(handler)

    def pre_handler_hook(self) -> None:
        self._interrupts.arm()

    def post_handler_hook(self) -> None:
        self._interrupts.disarm()
        self._heap.trim_when_idle()

    def _process_children(self) -> Any:
        """At shutdown ipykernel would import psutil and read all of /proc, usually to find nothing."""
        return super()._process_children() if has_children() else []

    async def _interrupt_subshell(self, stream: Any, ident: Any, parent: dict[str, Any]) -> None:
        self._interrupts.stop_in_subshell(parent["content"]["request"])

    async def _refuse_subshell(self, stream: Any, ident: Any, parent: dict[str, Any]) -> None:
        assert self.session is not None
        self.session.send(stream, "create_subshell_reply", {"status": "error"}, parent, ident)

    async def _refresh(self, stream: Any, ident: Any, parent: dict[str, Any]) -> None:
        content = parent["content"]
        assert self.session is not None
        reply = {"status": "ok"}
        try:
            if "fresh" in content:
                self._heap.tune_for(content["memory"])
                refresh.start_afresh(self.shell, self.session, **content["fresh"])
                self.notes.begin(content["fresh"]["env"])
            else:
                widgets.resend_widgets(self.comm_manager.comms, content["known_comms"])
        except Exception as error:
            reply = {"status": "error", "evalue": repr(error)}
        self.session.send(stream, "cellwall_refresh_reply", reply, parent, ident)

    async def _let_go(self, stream: Any, ident: Any, parent: dict[str, Any]) -> None:
        assert self.session is not None
        with suppress(OSError):  # The snapshot then fails, and says why.
            holding.let_go()
        self.session.send(stream, "cellwall_let_go_reply", {"status": "ok"}, parent, ident)

    async def _tell_line(self, stream: Any, ident: Any, parent: dict[str, Any]) -> None:
        assert self.session is not None
        self.session.send(
            stream, "cellwall_line_reply", {"line": callers.line_of_cell(self.shell)}, parent, ident
        )

    async def _take_variables(self, stream: Any, ident: Any, parent: dict[str, Any]) -> None:
        assert self.session is not None
        variables.follow(parent["content"]["granted"])
        asking.follow(parent["content"]["layout"])
        self.news.hub.is_asked_for = parent["content"]["tries_hub"]
        self.news.hub.follow()
        importlib.invalidate_caches()  # New rules change a folder's listing, and not its time.
        self.notes.note_variables()
        self.session.send(stream, "cellwall_variables_reply", {"status": "ok"}, parent, ident)

    async def _prepare_spare(self, stream: Any, ident: Any, parent: dict[str, Any]) -> None:
        assert self.session is not None
        reply = {"status": "ok" if spare.prepare(self.shell, parent["content"].get("module")) else "error"}
        self.session.send(stream, "cellwall_spare_reply", reply, parent, ident)

    async def execute_request(self, stream: Any, ident: Any, parent: dict[str, Any]) -> None:
        refresh.follow_mounts(self.board, self.shell)
        if not parent["header"].get("subshell_id"):
            self.notes.note_elders()
        # Prompt numbers go on across the supervisor's own cells, restores and new interpreters.
        count = parent["metadata"].pop("cellwall_count", None) or 0
        shell: Any = self.shell
        if count > shell.execution_count:
            shell.execution_count = count
            for inputs in (shell.history_manager.input_hist_parsed, shell.history_manager.input_hist_raw):
                inputs.extend([""] * (count - len(inputs)))
        if SandboxStream.channel is not None and parent["content"].get("silent"):
            SandboxStream.channel.flush()  # The busy status is waiting for an execute_input.
        if seed := parent["metadata"].pop("cellwall_seed", None):
            refresh.seed_generators(bytes.fromhex(seed))
        if parent["metadata"].pop("cellwall_is_recorded", None):
            intents.install()
        if profile := parent["metadata"].pop("cellwall_profile", None):
            startup.run(self.parent, profile)
        await super().execute_request(stream, ident, parent)

    async def do_debug_request(self, msg: dict[str, Any]) -> Any:
        # After a crash or a restore, a client may stop a debugger that this interpreter never started.
        # ipykernel would fail, and send no reply.
        if msg["command"] == "disconnect" and not self.debugger.is_started:
            return {"type": "response", "command": "disconnect", "request_seq": msg["seq"], "success": True}
        return await super().do_debug_request(msg)


class SandboxApp(IPKernelApp):
    def init_iopub(self, context: "zmq.Context[Any]") -> None:
        # The default high-water mark drops output when the agent falls behind.
        context.setsockopt(zmq.SNDHWM, 0)
        super().init_iopub(context)

    def close(self) -> None:
        """Output on the kernel's own channel has gone already, so there is no thread to wait for."""
        if SandboxStream.channel is None:
            super().close()
        else:
            self.reset_io()

    def init_heartbeat(self) -> None:
        """The supervisor answers heartbeats."""

    def write_connection_file(self, **options: Any) -> None:
        """Nothing but the agent connects."""


def _check_classes() -> None:
    """Whether what this module overrides and sets is there to be overridden and set."""
    internals.require("ipykernel", IPythonKernel, "execute_request", "pre_handler_hook", "post_handler_hook")
    internals.require("ipykernel", IPKernelApp, "init_iopub", "reset_io", "kernel_class", "outstream_class")


def _check_started(app: IPKernelApp) -> None:
    for lane, port in PORTS.items():
        if not os.path.exists(f"{ADDRESS}-{port}"):
            problem = f"its {lane.name.lower()} channel does not listen where it was told to"
            raise internals.UnsupportedRelease("ipykernel", problem)
    shell: Any = app.shell
    internals.require(
        "ipython", shell, "execution_count", "history_manager", "display_formatter", "display_pub"
    )
    internals.require("ipython", shell.history_manager, "input_hist_parsed", "input_hist_raw", "dir_hist")


def _open_channel(app: IPKernelApp, channel_fd: int, board_fd: int, file_events: int | None = None) -> None:
    SandboxKernel.board = board = Board(board_fd)
    SandboxKernel.news = news = News(board)
    assert app.shell is not None
    for event in ("pre_execute", "post_execute"):
        app.shell.events.register(event, news.follow)
    app.shell.events.register("pre_execute", ask_line.ask_again)
    SandboxKernel.notes = Notes(board)
    app.shell.events.register("post_execute", SandboxKernel.notes.note_variables)
    if direct.is_possible(app.kernel):
        SandboxStream.channel = Channel(channel_fd, board)
        direct.Direct(app.kernel, SandboxStream.channel, board, file_events)


def _start(given: list[int], preload: list[str]) -> IPKernelApp:
    _check_classes()
    sealed.link_old_paths()
    renames.install()
    sockets.install()
    config = Config()
    if internals.offers(IPythonKernel, "_execute_sleep"):
        # The pause lets output overtake the reply. The supervisor sees to that order itself.
        config.Kernel._execute_sleep = 0
    config.Session.key = b""
    config.Session.packer = "cellwall_guest.kernel.packing.pack"
    config.HistoryManager.hist_file = ":memory:"
    app = SandboxApp.instance(
        config=config,
        kernel_class=SandboxKernel,
        outstream_class="cellwall_guest.kernel.streams.SandboxStream",
        transport="ipc",
        ip=ADDRESS,
        shell_port=PORTS[Lane.SHELL],
        iopub_port=PORTS[Lane.IOPUB],
        stdin_port=PORTS[Lane.STDIN],
        control_port=PORTS[Lane.CONTROL],
    )
    is_emulated = time.process_time() > _SLOWEST_NATIVE_START
    app.initialize([])
    _check_started(app)
    # Imported in a kernel, which pandas and others look for, but before it answers, so that its first reply
    # means that the template is complete.
    os.environ.setdefault("MPLBACKEND", "module://matplotlib_inline.backend_inline")
    assert app.shell is not None
    is_filled = not (is_emulated or paths.HAS_IMAGE)  # An image's home folder is its own.
    filling = subprocess.Popen([sys.executable, "-c", _FILL_COMPLETION_CACHE]) if is_filled else nullcontext()
    with filling, app.shell.builtin_trap:
        preloaded = recording.preload(preload, then=None if is_emulated else warming.draw_a_plot)
    # Or each message would make several debug records, for a handler that drops them.
    app.log.setLevel(logging.WARNING)
    charts.install(app.shell)
    sealed_widgets.install()
    magics.install(app.shell)
    pip.install(app.shell, lambda: SandboxKernel.news.follow())
    stored.install(app.shell)
    warming.format_a_traceback(app.shell)
    _open_channel(app, *given)
    first_imports.watch(preloaded)
    app.shell.events.register("post_run_cell", partial(first_imports.fail_cell, app.shell))
    warming.set_aside_the_loaded()
    return app


def main(arguments: list[str]) -> None:
    """The first argument lists the descriptors that `_open_channel` takes, and the rest are preloaded."""
    given = [int(each) for each in arguments[0].split(",")]
    for fd in given:
        os.set_inheritable(fd, False)
    # The host reads this stream for the cause of a failed start. Cells must not be left holding it.
    with open(os.dup(2), "w") as start_log:
        os.dup2(1, 2)
        try:
            app = _start(given, arguments[1:])
        except BaseException as error:
            if isinstance(error, internals.UnsupportedRelease):
                print(error, file=start_log)
            else:
                traceback.print_exc(limit=-1, file=start_log)
            start_log.flush()
            os._exit(1)
    sys.argv[:] = [sys.argv[0]]
    call_stack.with_room(app.start)
