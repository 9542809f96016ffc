"""The server of `cellwall serve`: Jupyter Server with Cellwall's routes, and none of its own."""

import asyncio
import hmac
import re
import signal
from collections.abc import Callable, Sequence
from typing import Any

from jupyter_server.auth import IdentityProvider, User
from jupyter_server.serverapp import ServerApp
from jupyter_server.utils import url_path_join
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from tornado.web import RequestHandler
from traitlets import default

from cellwall.model.errors import SandboxError
from cellwall.model.tenants import Tenant
from cellwall.store.home import Home
from cellwall_server.handlers.base import Handler
from cellwall_server.routes import url_specs
from cellwall_server.tenants import Tenants

# The SDK sends a file in pieces, so this need hold only a command's input, in base64.
_MOST_IN_A_BODY = 192 << 20


def _has_token(handler: RequestHandler, token: str) -> bool:
    """Only from the header: there is no page, no cookie, and no token in a logged address."""
    given = re.fullmatch(r"(?i:token|bearer)\s+(.+)", handler.request.headers.get("Authorization", ""))
    return given is not None and hmac.compare_digest(token.encode(), given[1].strip().encode())


class _Tokens(IdentityProvider):
    tenants: Sequence[Tenant] = ()
    login_available = logout_available = False

    @default("token")
    def _no_token(self) -> str:
        """Jupyter would make one, and print it in an address."""
        return ""

    def validate_security(self, *args: Any, **options: Any) -> None:
        """Jupyter would warn that there is no token."""

    def get_handlers(self) -> list[Any]:
        return []

    def get_user(self, handler: RequestHandler) -> User | None:
        tenants = self.tenants if isinstance(handler, Handler) else ()
        return next((User(each.name) for each in tenants if _has_token(handler, each.token)), None)

    def is_token_authenticated(self, handler: RequestHandler) -> bool:
        return self.get_user(handler) is not None


class _Health(RequestHandler):
    def get(self) -> None:
        self.finish({"status": "ok"})


class _Metrics(RequestHandler):
    def initialize(self, token: str, tenants: Tenants) -> None:
        self._token, self._tenants = token, tenants

    def get(self) -> None:
        if self._token and _has_token(self, self._token):
            self.set_header("Content-Type", CONTENT_TYPE_LATEST)
            self.finish(generate_latest(self._tenants))
        else:
            self.set_status(403)
            message = "The metrics need the token that the server has in CELLWALL_METRICS_TOKEN."
            self.finish({"error": {"code": "forbidden", "message": message, "state_lost": False}})


class _Absent(RequestHandler):
    def prepare(self) -> None:
        self.set_status(404)
        message = "This server offers only the routes below cellwall/v1."
        self.finish({"error": {"code": "not_found", "message": message, "state_lost": False}})

    def check_xsrf_cookie(self) -> None:
        """There are no cookies."""


class _Server(ServerApp):
    default_services = ()  # type: ignore[assignment]

    def load_config_file(self, *args: Any, **options: Any) -> None:
        """A config file that was written for JupyterLab could open more."""

    def find_server_extensions(self) -> None:
        """None is loaded."""

    def running_server_info(self, kernel_count: bool = True) -> str:
        return f"Cellwall is serving at {self.connection_url}"

    def write_server_info_file(self) -> None:
        """Jupyter's tools must not take it for a notebook server."""

    def write_browser_open_files(self) -> None:
        """There is no page."""


def serve(read: Callable[[], Sequence[Tenant]], operator: str, **options: Any) -> None:
    """`operator` is the token for the metrics, and `options` are ServerApp's.

    Sandboxes outlive the server, and a later one finds them.
    """
    first = read()
    server = _Server.instance(
        identity_provider_class=_Tokens,
        root_dir=str(Home.current().locks),
        port_retries=0,
        allow_root=True,
        allow_remote_access=True,
        answer_yes=True,
        max_body_size=_MOST_IN_A_BODY,
        max_buffer_size=_MOST_IN_A_BODY,
        **options,
    )
    server.initialize([], find_extensions=False)
    tenants = Tenants(server)

    def take(listed: Sequence[Tenant]) -> None:
        tenants.change_to(listed)
        _Tokens.tenants = listed

    def read_again() -> None:
        try:
            take(listed := read())
            server.log.info("The tenants were read again: %s.", ", ".join(each.name for each in listed))
        except SandboxError as error:
            server.log.error("The tenants stay as they were. %s", error.message)

    def begin() -> None:
        take(first)
        asyncio.get_running_loop().add_signal_handler(signal.SIGHUP, read_again)

    server.io_loop.add_callback(begin)
    routes = [
        *url_specs(lambda user: tenants.parts[user.username], for_notebooks=False),
        ("healthz", _Health),
        ("metrics", _Metrics, {"token": operator, "tenants": tenants}),
    ]
    below_base = [(url_path_join(server.base_url, pattern), *rest) for pattern, *rest in routes]
    # These are tried before the application's own, so the last leaves those out of reach.
    server.web_app.add_handlers(".*", [*below_base, (".*", _Absent)])
    server.start()
