"""Has the server send a sandboxed kernel's messages without delay, and tell it when a client has gone.

Tornado leaves Nagle's algorithm on for a WebSocket. A cell's reply then waits until the client has
acknowledged its busy status, which Linux puts off for 40 ms when cells or widget messages follow each other.
"""

from typing import Any

from jupyter_server.serverapp import ServerApp

from cellwall.model.messages import FAREWELL
from cellwall.provisioner import SandboxProvisioner

_SETTING = "kernel_websocket_connection_class"


def send_without_delay(server: ServerApp) -> None:
    """Extends whichever class the server was configured with. Other kernels are left as they are."""
    configured: Any = server.web_app.settings[_SETTING]

    class PromptConnection(configured):  # type: ignore[misc]
        @property
        def _is_sandboxed(self) -> bool:
            return isinstance(getattr(self.kernel_manager, "provisioner", None), SandboxProvisioner)

        def disconnect(self) -> Any:
            """A cell that waits for this page's answer must not wait for ever."""
            shell = getattr(self, "channels", {}).get("shell")
            if self._is_sandboxed and shell is not None and not shell.closed():
                self.session.send(shell.socket, "comm_info_request", {"target_name": FAREWELL})
            return super().disconnect()

        def connect(self) -> Any:
            if self._is_sandboxed:
                self.websocket_handler.set_nodelay(True)
            return super().connect()

    server.web_app.settings[_SETTING] = PromptConnection
