"""Speaks version 1 of the stream to the guests of old checkpoints."""

from typing import Any

from cellwall_guest.protocol import calls
from cellwall_guest.protocol.calls import Call
from cellwall_guest.protocol.frames import Hello


class Version1:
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
