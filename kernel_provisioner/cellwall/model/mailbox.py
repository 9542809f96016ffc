"""What waits for the next cell that a person sees: sentences to show, and wishes to make requests of."""

from cellwall.model.grants import Wish

_MOST_WISHES = 500


class Mailbox:
    def __init__(self) -> None:
        self._notices: dict[str, None] = {}
        self._wishes: list[Wish] = []
        self._told_once: set[str] = set()

    def tell(self, *notices: str) -> None:
        self._notices |= dict.fromkeys(notices)

    def tell_once(self, *notices: str) -> None:
        """In the kernel's whole life."""
        self.tell(*(each for each in notices if each not in self._told_once))
        self._told_once.update(notices)

    def wish(self, *wishes: Wish | None) -> None:
        self._wishes += [each for each in wishes if each is not None][: _MOST_WISHES - len(self._wishes)]

    def take_notices(self) -> list[str]:
        notices, self._notices = self._notices, {}
        return list(notices)

    def take_wishes(self) -> list[Wish]:
        wishes, self._wishes = self._wishes, []
        return wishes
