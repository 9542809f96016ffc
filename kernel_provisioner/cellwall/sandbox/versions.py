"""One adapter for each version of the stream. Above these, every guest speaks the newest.

A checkpoint holds the guest of its day, so no released version is ever dropped.
"""

from typing import Any

from cellwall_guest.protocol import calls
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


class Version1(Version2):
    """Its agent exits on a call that it does not know, and its greeting lists none. It has no substreams."""

    _KNOWN = "furnish configure ping interrupt mute pause changes forget read put held reveal stand_in"

    def __init__(self, hello: Hello) -> None:
        self.capabilities = frozenset(self._KNOWN.split())

    def outgoing(self, call: Call[Any]) -> Call[Any]:
        if isinstance(call, calls.Mute) and call.request:
            # It looks for this text anywhere in a header. Without the quotes, id 1 would also mute id 10.
            return calls.Mute(f'"{call.request}"')
        return call

    def result(self, call: Call[Any], result: Any) -> Any:
        return {"files": result} if isinstance(call, calls.Ping) else result

    def incoming(self, message: dict[str, Any]) -> dict[str, Any]:
        if "exited" in message:
            return {"name": calls.KernelExited.name, "arguments": {"status": message["exited"]}}
        return message


_ADAPTERS = {1: Version1, 2: Version2}


def adapter_for(hello: Hello) -> Version2:
    if hello.version not in _ADAPTERS:
        raise PeerError(f"the guest speaks stream version {hello.version}, and this release {max(_ADAPTERS)}")
    return _ADAPTERS[hello.version](hello)
