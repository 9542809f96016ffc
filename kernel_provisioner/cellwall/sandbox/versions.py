"""One adapter for each version of the stream. Above these, every guest speaks the newest.

A checkpoint holds the guest of its day, so no released version is ever dropped.
"""

from typing import Any

from cellwall.sandbox.legacy import Version1
from cellwall_guest.protocol.calls import Call
from cellwall_guest.protocol.frames import Hello
from cellwall_guest.protocol.framing import PeerError


class Version2:
    def __init__(self, hello: Hello) -> None:
        self.capabilities = hello.capabilities

    def outgoing(self, call: Call[Any]) -> Call[Any]:
        return call

    def result(self, call: Call[Any], result: Any) -> Any:
        return result

    def incoming(self, message: dict[str, Any]) -> dict[str, Any]:
        return message


Adapter = Version1 | Version2
_ADAPTERS: dict[int, type[Adapter]] = {1: Version1, 2: Version2}


def adapter_for(hello: Hello) -> Adapter:
    if hello.version not in _ADAPTERS:
        raise PeerError(f"the guest speaks stream version {hello.version}, and this release {max(_ADAPTERS)}")
    return _ADAPTERS[hello.version](hello)
