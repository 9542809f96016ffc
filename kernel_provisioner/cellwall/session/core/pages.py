"""Knows which clients are pages with our extension, whether each is open, and which cells are theirs."""

from dataclasses import replace

from cellwall.model.messages import ANNOUNCEMENT, FAREWELL, GREETING, ClientMessage

_PAGE = "cellwall_page"  # In the metadata of a cell that a server sent for a page: that page's session id.
_MOST_ANNOUNCED = 1000


class Pages:
    def __init__(self) -> None:
        self._is_open: dict[str, bool] = {}  # By session id.
        # By cell id, oldest first: the hash of its code, and its page.
        self._announced: dict[str, tuple[int, str]] = {}

    def hear(self, message: ClientMessage) -> None:
        """Every message. Whatever else a page sends shows that it has connected again."""
        session, content = str(message.header.get("session")), message.content
        target = content.get("target_name") if message.type == "comm_info_request" else None
        if target == GREETING or session in self._is_open:
            self._is_open[session] = target != FAREWELL
        if target == ANNOUNCEMENT:
            self._announced.pop(cell_id := str(content.get("cell_id"))[:100], None)
            self._announced[cell_id] = hash(str(content.get("code"))), session
            if len(self._announced) > _MOST_ANNOUNCED:
                del self._announced[next(iter(self._announced))]

    def identified(self, message: ClientMessage) -> ClientMessage:
        """A cell that came with no id gets that of the first announced one with its code."""
        if self._announced and not message.metadata.get("cellId"):
            wanted = hash(str(message.content.get("code")))
            for cell_id, (code, page) in self._announced.items():
                if code == wanted:
                    del self._announced[cell_id]
                    return replace(message, metadata=message.metadata | {"cellId": cell_id, _PAGE: page})
        return message

    def is_open(self, session: str) -> bool:
        return self._is_open.get(session, False)

    def has_sent(self, message: ClientMessage) -> bool:
        """Whether a page sent it itself, and so is what keeps its output."""
        return str(message.header.get("session")) in self._is_open

    def is_from_jupyterlab(self, message: ClientMessage) -> bool:
        """With our extension or without. No other client tells a kernel of deleted cells."""
        return self.has_sent(message) or not {_PAGE, "deletedCells"}.isdisjoint(message.metadata)

    def is_watching(self, message: ClientMessage) -> bool:
        """Whether the page that it is from is there to show a card."""
        page = message.metadata.get(_PAGE) or message.header.get("session")
        return bool(message.identities) and self.is_open(str(page))
