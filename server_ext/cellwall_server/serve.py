"""The server of `cellwall serve`: Jupyter Server with Cellwall's routes, and none of its own."""

import hmac
import re
from collections.abc import Sequence
from typing import Any

from jupyter_events import EventLogger
from jupyter_server.auth import IdentityProvider, User
from jupyter_server.serverapp import ServerApp
from jupyter_server.utils import url_path_join
from prometheus_client import CollectorRegistry
from tornado.web import RequestHandler

from cellwall.model.tenants import Tenant
from cellwall.store.home import Home
from cellwall_server.events import Publisher
from cellwall_server.handlers.base import Handler, Parts
from cellwall_server.kernels import Kernels
from cellwall_server.metrics import Metrics
from cellwall_server.notebooks import Notebooks
from cellwall_server.programs import Programs
from cellwall_server.routes import url_specs

# The SDK sends a file in pieces, so this need hold only a command's input, in base64.
_MOST_IN_A_BODY = 192 << 20


class _Tokens(IdentityProvider):
    """Only from the header: there is no page, no cookie, and no token in a logged address."""

    tenants: Sequence[Tenant] = ()
    login_available = logout_available = False

    def get_handlers(self) -> list[Any]:
        return []

    def get_user(self, handler: RequestHandler) -> User | None:
        given = re.fullmatch(r"(?i:token|bearer)\s+(.+)", handler.request.headers.get("Authorization", ""))
        for tenant in self.tenants if given and isinstance(handler, Handler) else ():
            if given and hmac.compare_digest(tenant.token.encode(), given[1].strip().encode()):
                return User(tenant.name)
        return None

    def is_token_authenticated(self, handler: RequestHandler) -> bool:
        return self.get_user(handler) is not None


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


def _parts_of(server: ServerApp, tenant: Tenant) -> Parts:
    home = Home.current().of_tenant(tenant.name.lower())
    (folder := home.path / "folder").mkdir(mode=0o700, parents=True, exist_ok=True)
    notebooks = Notebooks(str(folder), home)
    publisher = Publisher(EventLogger(), notebooks)
    programs = Programs(home, folder, tenant.policy)
    return Parts(
        home,
        notebooks,
        Kernels(server),
        publisher,
        Metrics(CollectorRegistry()),
        None,
        programs,
        tenant.profile,
    )


def serve(tenants: Sequence[Tenant], **options: Any) -> None:
    """`options` are ServerApp's. Sandboxes outlive the server, and a later one finds them."""
    _Tokens.tenants = tenants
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
    parts = {each.name: _parts_of(server, each) for each in tenants}
    routes = url_specs(lambda user: parts[user.username], for_notebooks=False)
    below_base = [(url_path_join(server.base_url, pattern), *rest) for pattern, *rest in routes]
    # These are tried before the application's own, so the last leaves those out of reach.
    server.web_app.add_handlers(".*", [*below_base, (".*", _Absent)])
    server.start()
