"""Has the server send a sandboxed kernel's messages to its clients without delay.

Tornado leaves Nagle's algorithm on for a WebSocket. A cell's reply then waits until the client has
acknowledged its busy status, which Linux puts off for 40 ms when cells or widget messages follow each other.
"""

from typing import Any

from jupyter_server.serverapp import ServerApp

from cellwall.provisioner import SandboxProvisioner

_SETTING = "kernel_websocket_connection_class"


def send_without_delay(server: ServerApp) -> None:
    """Extends whichever class the server was configured with. Other kernels are left as they are."""
    configured: Any = server.web_app.settings[_SETTING]

    class PromptConnection(configured):  # type: ignore[misc]
        def connect(self) -> Any:
            if isinstance(getattr(self.kernel_manager, "provisioner", None), SandboxProvisioner):
                self.websocket_handler.set_nodelay(True)
            return super().connect()

    server.web_app.settings[_SETTING] = PromptConnection
