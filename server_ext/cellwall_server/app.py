"""Puts the extension together, and ties it to the server's start and stop."""

import asyncio
import re
from contextlib import suppress
from pathlib import Path

from jupyter_client.kernelspec import NoSuchKernel
from jupyter_server.extension.application import ExtensionApp
from prometheus_client import REGISTRY
from traitlets import TraitError, Unicode, validate

from cellwall.client.control import ControlClient
from cellwall.client.pool import pool
from cellwall.model import control_calls as api
from cellwall.model.errors import SandboxError
from cellwall.provisioner import SandboxProvisioner, warm_up
from cellwall.store.home import Home
from cellwall.store.running import live_runs
from cellwall_server.events import Publisher
from cellwall_server.handlers.base import Parts
from cellwall_server.kernels import Kernels
from cellwall_server.metrics import Metrics
from cellwall_server.notebooks import Notebooks
from cellwall_server.programs import Programs
from cellwall_server.renames import Renames
from cellwall_server.routes import url_specs
from cellwall_server.watcher import Watcher
from cellwall_server.websockets import send_without_delay
from cellwall_server.windows import Windows

_KERNEL_ACTIONS = "https://events.jupyter.org/jupyter_server/kernel_actions/v1"
_CONTENTS_ACTIONS = "https://events.jupyter.org/jupyter_server/contents_service/v1"
_KERNEL = "sandboxed-python"
_FOR_EXPORTS = "cellwall_server.exports.Portable"
_USUAL_STEPS = 20
# On a busy machine a supervisor may be slow to answer, and giving up would lose its variables.
_PATIENCE = 60


class CellwallApp(ExtensionApp):
    name = "cellwall_server"
    window_origin = Unicode(
        help="Where browsers on other machines are shown sandboxes' servers, such as https://*.apps.example.net."
    ).tag(config=True)
    window_address = Unicode("127.0.0.1:0", help="Where this server listens for those.").tag(config=True)

    @validate("window_origin")
    def _check_origin(self, proposal: dict[str, str]) -> str:
        if not re.fullmatch(r"https?://\*[\w.-]+(:\d+)?|", origin := proposal["value"].strip().rstrip("/")):
            raise TraitError("window_origin must be like https://*.apps.example.net, with a * and no path.")
        return origin

    def initialize_handlers(self) -> None:
        server, home = self.serverapp, Home.current()
        assert server is not None and server.event_logger is not None
        notebooks = Notebooks(server.root_dir, home)
        publisher = Publisher(server.event_logger, notebooks)
        metrics = Metrics(REGISTRY)
        watcher = Watcher(home, publisher, metrics, self.log)
        programs = Programs(home, Path(server.root_dir))
        self._watcher, self._windows = watcher, Windows(self.window_origin, self.window_address)
        self._parts = Parts(
            home, notebooks, Kernels(server), publisher, metrics, watcher, programs, windows=self._windows
        )
        server.event_logger.add_listener(schema_id=_KERNEL_ACTIONS, listener=watcher.on_kernel_action)
        renames = Renames(home, notebooks, publisher, self.log)
        with suppress(SandboxError, OSError):
            renames.enter_stored_notebooks()
        server.event_logger.add_listener(schema_id=_CONTENTS_ACTIONS, listener=renames.on_contents_action)
        send_without_delay(server)
        exporters = server.config.Exporter
        if isinstance(listed := exporters.get("preprocessors", []), list):
            exporters.preprocessors = [*listed, _FOR_EXPORTS]
        else:
            listed.append(_FOR_EXPORTS)
        self.handlers = url_specs(lambda user: self._parts)

    async def _start_jupyter_server_extension(self, serverapp: object) -> None:
        self._watcher.start()
        server = self.serverapp
        assert server is not None and server.kernel_spec_manager is not None
        pool.usual_size, SandboxProvisioner.usual_steps = 1, _USUAL_STEPS
        # A start reports bad settings to the user; here there is nobody to tell.
        with suppress(SandboxError, NoSuchKernel):
            warm_up(_KERNEL, server.kernel_spec_manager.get_kernel_spec(_KERNEL), server.config)

    async def stop_extension(self) -> None:
        """The server calls this before it shuts its kernels down."""
        pool.close()
        self._watcher.stop()
        self._windows.close()
        self._parts.metrics.close()
        self._parts.kernels.forget_failed_starts()
        with suppress(SandboxError):
            runs = await asyncio.to_thread(live_runs, self._parts.home)
            ours = [folder for folder, record in runs.items() if self._parts.kernels.manages(record.id)]
            await asyncio.gather(*(self._keep(ControlClient(folder)) for folder in ours))

    async def _keep(self, control: ControlClient) -> None:
        try:
            await asyncio.wait_for(control.call(api.KeepOnShutdown()), _PATIENCE)
        except (SandboxError, TimeoutError) as error:
            self.log.warning("A kernel may not be kept as last-session: %r", error)
