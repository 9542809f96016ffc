"""Knows which clients are pages with our extension, and whether each is still open."""

from cellwall.model.messages import FAREWELL, GREETING, ClientMessage


class Pages:
    def __init__(self) -> None:
        self._is_open: dict[str, bool] = {}  # By session id.

    def hear(self, message: ClientMessage) -> None:
        """Every message. Whatever else a page sends shows that it has connected again."""
        session = str(message.header.get("session"))
        target = message.content.get("target_name") if message.type == "comm_info_request" else None
        if target == GREETING or session in self._is_open:
            self._is_open[session] = target != FAREWELL

    def is_watching(self, message: ClientMessage) -> bool:
        """Whether the page that sent it is there to show a card."""
        return bool(message.identities) and self._is_open.get(str(message.header.get("session")), False)
