"""What the agent does for each of the host's calls about the workspace and the sandbox's set-up."""

from functools import partial

from cellwall_guest.agent import inputs
from cellwall_guest.agent.flushing import flush
from cellwall_guest.agent.gateway import Gateway
from cellwall_guest.agent.kernel_process import KernelProcess
from cellwall_guest.agent.layer import Layer
from cellwall_guest.agent.packages import PackageSets
from cellwall_guest.agent.platform import Platform
from cellwall_guest.agent.processes import cpu_time, most_untouched
from cellwall_guest.agent.resizing import resize
from cellwall_guest.agent.retrying import Retrying
from cellwall_guest.agent.shares import Shares
from cellwall_guest.agent.system import Handlers
from cellwall_guest.agent.view import View
from cellwall_guest.protocol import calls
from cellwall_guest.protocol.board import Board
from cellwall_guest.protocol.outside import Opening


def outside_handlers(gateway: Gateway, packages: PackageSets, board: Board) -> Handlers:
    def open_gate(openings: list[Opening], data: bytes) -> list[str]:
        taken = gateway.open(openings, data)
        board.add_news()
        return taken

    def show_packages(folder: str) -> None:
        packages.show(folder)
        board.add_news()

    return {
        calls.Listening: gateway.listening,
        calls.Decided: gateway.decided,
        calls.Records: gateway.pass_records,
        calls.OpenGate: open_gate,
        calls.ShowPackages: show_packages,
        calls.MountSets: packages.mount,
    }


def handlers(platform: Platform, view: View, layer: Layer, board: Board, kernel: KernelProcess) -> Handlers:
    shares = Shares(platform, view, layer, board, kernel.pid)
    retrying = Retrying()

    def furnish(disk: int, installable: bool) -> None:
        platform.mount_disk(disk)
        view.furnish(installable)
        layer.begin()

    def configure(message_limit: int, mounts: dict[str, str]) -> None:
        board.set_limit(message_limit)
        view.set_mounts(mounts)

    def hold() -> int:
        kernel.stop()
        return most_untouched()

    def go_on() -> None:
        kernel.go_on()
        retrying.go_on()

    def reveal(added: list[str], removed: list[str], yielded: list[str]) -> None:
        shares.forget_names()
        inputs.reveal(layer, added, removed, yielded)
        shares.forget_names()

    return {
        calls.Furnish: furnish,
        calls.Configure: configure,
        calls.Ping: lambda: calls.Vitals(layer.file_count(), cpu_time(), platform.memory_share()),
        calls.UserTime: lambda: cpu_time(without_calls=True),
        calls.Interrupt: kernel.interrupt,
        calls.InterruptCell: lambda: kernel.interrupt_cell(board.elders),
        calls.Hold: hold,
        calls.StopAll: retrying.stop,
        calls.Retry: retrying.retry,
        calls.GoOn: go_on,
        calls.Mute: board.mute,
        calls.ListChanges: layer.changes,
        calls.Forget: layer.forget,
        calls.ReadChanged: layer.read,
        calls.ListHeld: lambda names: inputs.held(names, view.mount_points()),
        calls.Reveal: reveal,
        calls.StandIn: partial(inputs.stand_in, layer),
        calls.Shed: lambda names: inputs.shed(layer, names, shares.forget_names),
        calls.Arrange: lambda **wanted: shares.arrange(calls.Arrange(**wanted)),
        calls.Serve: shares.serve,
        calls.Flush: flush,
        calls.Refresh: shares.refresh,
        calls.Resize: partial(resize, view, shares, layer, kernel.pid),
    }
