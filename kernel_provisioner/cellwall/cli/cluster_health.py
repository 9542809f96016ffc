"""`cellwall doctor`'s check of each node: a real sandbox is started there."""

import asyncio
from collections.abc import Iterator
from typing import Any, Literal

from cellwall.backends.ray.backend import RayBackend
from cellwall.backends.ray.contact import Contact
from cellwall.model.errors import ErrorCode, SandboxError
from cellwall.model.settings import Settings
from cellwall.model.units import format_size
from cellwall.sandbox.keeper import kept_run_folder
from cellwall.sandbox.starter import Starter
from cellwall.store.home import Home
from cellwall_guest.protocol.frames import Lane

Verdict = tuple[Literal["ok", "weak", "FAIL"], str]


async def _nodes(home: Home, address: str) -> list[dict[str, Any]]:
    contact = Contact(home, address)
    try:
        return sorted(await contact.call("nodes"), key=lambda node: node["name"])
    finally:
        await contact.close()


async def _try_sandbox(home: Home, settings: Settings, node_id: str) -> Verdict:
    with kept_run_folder(home) as run:
        starter = Starter(home, settings, run)
        starter.backend = RayBackend(settings, home, node_id)
        (inputs := starter.new_inputs_path()).mkdir()
        try:
            guest = await starter.fresh(inputs)
            try:
                await guest.ask(Lane.SHELL, "execute_request", {"code": "pass", "silent": True})
            finally:
                await guest.destroy()
        except SandboxError as error:
            return "weak" if error.code == ErrorCode.CHECKPOINT_INCOMPATIBLE else "FAIL", error.message
        except TimeoutError:
            return "FAIL", "A sandbox started, but did not run a cell."
    limits = guest.instance.enforcement
    detail = " ".join([f"A sandbox ran, with limits enforced by {limits.mechanism}.", *limits.weaker])
    return "weak" if limits.weaker else "ok", detail


def check_nodes(home: Home, settings: Settings) -> Iterator[Verdict]:
    """Raises `SandboxError` if the cluster cannot be reached."""
    profile = settings.profile
    RayBackend(settings, home)
    for node in asyncio.run(_nodes(home, str(profile.cluster))):
        name = f"{node['name']}, {node['cpus']:g} CPUs and {format_size(node['memory'])}:"
        if not node["cpus"]:
            yield "ok", f"{node['name']} offers no CPUs, so it runs no sandboxes."
        elif node["problem"]:
            yield "FAIL", f"{name} {node['problem']}"
        elif node["cpus"] < profile.cpus or node["memory"] < settings.limits.memory:
            yield "weak", f"{name} It is too small for this profile's `cpus` and `memory`."
        else:
            verdict, detail = asyncio.run(_try_sandbox(home, settings, node["id"]))
            yield verdict, f"{name} {detail}"
