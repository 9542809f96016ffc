"""The kernel provisioner: checks the profile, starts a supervisor, and reports why a start failed."""

import asyncio
import os
import socket
import sys
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import Any, cast

from jupyter_client.connect import KernelConnectionInfo
from jupyter_client.kernelspec import KernelSpec
from jupyter_client.provisioning.local_provisioner import LocalProvisioner
from traitlets.config import Config

from cellwall.backends.children import ended
from cellwall.client.pool import Unclaimed, dismiss, pool, start_unclaimed
from cellwall.model.order import Order
from cellwall.model.settings import Settings
from cellwall.store.home import Home

# Collecting the last files comes before the exit; the supervisor bounds that itself.
_SHUTDOWN_WAIT = 60.0
_USUAL_ENDING = 2.0
# It runs the kernel through nbclient, and gives its model each MIME type that it does not know as JSON.
_AUTOGEN = "autogen_ext.code_executors.jupyter"


def _with_home(environment: Mapping[str, str], home: Home) -> dict[str, str]:
    return {**environment, "CELLWALL_HOME": str(home.path)}


def _configured(config: Config) -> dict[str, Any]:
    return dict(config.get("SandboxProvisioner", {}))


def warm_up(kernel_name: str, spec: KernelSpec, config: Config) -> None:
    """Fill a kernelspec's pool before its first kernel is asked for. Raises `SandboxError`."""
    settings = Settings.for_a_kernel(
        _configured(config) | spec.metadata["kernel_provisioner"].get("config", {})
    )
    env = _with_home(os.environ, Home.current())
    pool.fill(kernel_name, settings, partial(start_unclaimed, settings, env), env, delay=0)


class SandboxProvisioner(LocalProvisioner):
    """Profile keys come from `c.SandboxProvisioner`, and over them from the kernelspec.

    A host program may also give `start_kernel` a `cellwall_profile`, which goes over both, a
    `cellwall_family`, the owner whose checkpoints a kernel with no notebook shares, and a
    `cellwall_grants_from`, the sandbox whose grants a fork begins with.
    """

    usual_steps = 0  # For a profile that does not set `steps`. A Jupyter server raises it.

    def __init__(self, *, kernel_id: str, kernel_spec: Any, parent: Any, **profile: Any) -> None:
        self._profile = profile
        self._run_folder: Path | None = None
        self._supervisor: Unclaimed | None = None
        self._has_started = False
        self._reserved = ExitStack()
        super().__init__(kernel_id=kernel_id, kernel_spec=kernel_spec, parent=parent)

    def _load_config(self, cfg: Config, section_names: Any = None, traits: Any = None) -> None:
        # traitlets would only warn of a misspelt key. The profile model refuses it, in `pre_launch`.
        self._profile = _configured(cfg) | self._profile

    async def pre_launch(self, **kwargs: Any) -> dict[str, Any]:
        name = self.kernel_spec.display_name
        self.overrides: dict[str, Any] = kwargs.pop("cellwall_profile", {})
        self._family: str | None = kwargs.pop("cellwall_family", None)
        self._grants_from: str | None = kwargs.pop("cellwall_grants_from", None)
        profile = self._profile | self.overrides
        self._settings = Settings.for_a_kernel(profile, f"the settings of the kernel {name!r}")
        return await super().pre_launch(**kwargs)

    def _reserve_ports(self) -> None:
        """Or any connection on this machine could take one before the supervisor listens, as at a restart.

        A socket that is only bound does not keep another from listening there.
        """
        info: Mapping[str, Any] = self.connection_info
        with self._reserved:
            self._reserved = ExitStack()
            for port in (value for name, value in info.items() if name.endswith("_port")):
                with suppress(OSError):
                    if info["transport"] == "tcp":
                        holder = self._reserved.enter_context(socket.socket())
                        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
                        holder.bind((info["ip"], port))

    async def launch_kernel(self, cmd: list[str], **kwargs: Any) -> KernelConnectionInfo:
        """`cmd` is not used: whatever a kernelspec's argv says, only a supervisor is started."""
        environment = kwargs.get("env") or os.environ
        assert self.parent is not None
        self._home = Home.current()
        self._reserve_ports()
        order = Order(
            id=self.kernel_id,
            folder=os.path.abspath(kwargs.get("cwd") or "."),
            connection_file=os.path.abspath(self.parent.connection_file),
            ipc_base=os.getcwd(),
            session=environment.get("JPY_SESSION_NAME"),
            family=self._family,
            grants_from=self._grants_from,
            restarted=self._has_started,
            parent=0 if kwargs.get("independent") else os.getpid(),
            usual_steps=self.usual_steps,
            wants_text=_AUTOGEN in sys.modules,
            variables=(env := _with_home(environment, self._home)),
        )
        # A spare's output already goes where this process's does.
        output = {name: kwargs[name] for name in ("stdout", "stderr") if kwargs.get(name) is not None}
        shelf = None if output or self.overrides else self.parent.kernel_name
        spare = pool.take(shelf, self._settings, env) if shelf else None
        self._supervisor = supervisor = spare or start_unclaimed(self._settings, env, **output)
        self.process = cast(Any, supervisor.process)
        self.pid = self.pgid = supervisor.process.pid
        try:
            self._run_folder = await supervisor.channel.claim(order)
        except BaseException:
            supervisor.channel.close()
            await self._abandon_start()
            raise
        if shelf:
            # Jupyter pauses before it reports the start, and this fits into that pause.
            refill = partial(start_unclaimed, self._settings, env)
            asyncio.get_running_loop().call_soon(pool.fill, shelf, self._settings, refill, env)
        self._has_started = True
        return self.connection_info

    async def _abandon_start(self) -> None:
        for _ in range(40):
            if await self.poll() is None:
                await asyncio.sleep(0.05)
        await self.kill()
        await self.wait()
        await self.cleanup()

    async def send_signal(self, signum: int) -> None:
        """The nursery reaps a supervisor at once, so the id of one that has ended may be another's."""
        if await self.poll() is None:
            await super().send_signal(signum)

    async def shutdown_requested(self, restart: bool = False) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(_USUAL_ENDING):
                if restart and self._supervisor and await self._supervisor.channel.made_way():
                    # It ends its sandbox and clears its folder while the next one starts.
                    dismiss(self._supervisor)
                    self._supervisor = self._run_folder = self.process = None
                await self._wait_briefly()

    async def _wait_briefly(self) -> None:
        """Jupyter would look for the supervisor's end only ten times a second."""
        if self.pid is not None and await self.poll() is None:
            with suppress(TimeoutError):
                await asyncio.wait_for(ended(self.pid), _USUAL_ENDING)

    async def kill(self, restart: bool = False) -> None:
        """Steps hold the interpreter's memory, and must not outlast a kernel that is ended on purpose."""
        from cellwall.store.checkpoints.checkpoints import SHUT_DOWN

        if self._run_folder is not None and await self.poll() is None:
            with suppress(OSError):
                (self._run_folder / SHUT_DOWN).touch()
        await super().kill(restart)
        await self._wait_briefly()

    async def cleanup(self, restart: bool = False) -> None:
        from cellwall.store.ledger import Ledger
        from cellwall.store.running import reap

        if self._run_folder is not None and await self.poll() is not None:
            await asyncio.to_thread(reap, self._home, self._run_folder)
            self._run_folder = None
        if self._supervisor is not None:
            self._supervisor.channel.close()
            self._supervisor = None
        if not restart:
            self._reserved.close()
        if self._has_started and not restart:
            Ledger(self._home, self.kernel_id).erase()
        await super().cleanup(restart)

    def get_shutdown_wait_time(self, recommended: float = 5.0) -> float:
        return max(recommended, _SHUTDOWN_WAIT)

    def resolve_path(self, path_str: str) -> str | None:
        """The inherited method would tell a cell's output which host paths exist."""
        return None
