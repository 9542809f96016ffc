"""Acts on what the agent has noted on the board: the gate's openings or the packages have changed."""

from cellwall_guest.kernel.additions import Additions
from cellwall_guest.kernel.sockets import HubSwitch
from cellwall_guest.protocol.board import Board


class News:
    def __init__(self, board: Board) -> None:
        self._board = board
        self._seen = 0
        self.hub, self._additions = HubSwitch(), Additions()

    def follow(self) -> None:
        if self._seen != (news := self._board.news):
            self._seen = news
            self.hub.follow()
            self._additions.follow()
