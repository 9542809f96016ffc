"""Where images are tried and built: sandboxes that run one thing, on this machine's gVisor, and then go."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TypeVar

from cellwall.imaging.kit import PASSING, Facts, Python, write_kit
from cellwall.imaging.own_python import OwnPython
from cellwall.model.in_force import NO_PYTHON
from cellwall.model.machine import usable_cores, usable_memory
from cellwall.model.progress import Progress, silent
from cellwall.model.settings import Settings
from cellwall.sandbox.prepare import prepare, sealed_image
from cellwall.sdk.launch import Plan, launch
from cellwall.sdk.sandbox import AsyncSandbox
from cellwall.sealing.probe import probe
from cellwall.store.disk import discard
from cellwall.store.home import Home
from cellwall.store.images import Image
from cellwall.store.roots import Root

Result = TypeVar("Result")
Work = Callable[[AsyncSandbox], Awaitable[Result]]
_LONGEST_STEP = 3600.0
_BESIDE_OTHERS = 100  # A build's sandbox is not refused for `max_sandboxes`, since its caller holds a place.


def _for_one_job(settings: Settings) -> Settings:
    """It keeps the profile's `network`, and nothing else that reaches the host."""
    half, policy = usable_memory() // 2 >> 28 << 28, settings.policy
    wanted = {"memory": half, "disk": half, "files": policy.max_image_files, "processes": 4096}
    wanted = {key: max(value, getattr(settings.limits, key)) for key, value in wanted.items()}
    wanted |= {"cell_timeout": int(_LONGEST_STEP), "open_files": 1 << 16}
    bounded = {key: min(value, policy.ceilings.get(key) or value) for key, value in wanted.items()}
    cpus = min(usable_cores(), policy.ceilings.get("cpus") or usable_cores())
    profile = replace(
        settings.profile, backend="gvisor", cluster=None, cpus=cpus, preload=[], steps=0, pool=0
    )
    profile = replace(profile, share="none", outputs="none", project=None, writable=[], mounts={}, ask=False)
    profile = replace(
        profile, env={}, secrets={}, wheelhouse=None, packages=[], reuse=False, idle_timeout=None
    )
    profile = replace(profile, image=None, dockerfile=None, python=profile.interpreter, max_lifetime=None)
    for_build = (settings.profile.dockerfile or {}).get("network", ())
    profile = replace(profile, network=list(dict.fromkeys([*profile.network, *for_build])))
    policy = replace(policy, max_sandboxes=policy.max_sandboxes + _BESIDE_OTHERS)
    return Settings(profile, replace(settings.limits, **bounded), policy, sets_disk=True)


class Bench:
    def __init__(self, home: Home, settings: Settings, scratch: Path, progress: Progress) -> None:
        self.home, self.settings, self.scratch, self.progress = home, settings, scratch, progress
        self._plain = _for_one_job(settings)

    @cached_property
    def host(self) -> OwnPython:
        profile = self.settings.profile
        return OwnPython(
            sealed_image(self.home, profile, self.progress), probe(self.home, profile.interpreter)
        )

    def write_kit(self, root: Root, disk: str, facts: Facts, python: Python, *, shares: bool) -> Image:
        return write_kit(self.home, self.host, root, disk, facts, python, shares=shares)

    def _run(self, settings: Settings, work: Work[Result]) -> Result:
        async def run() -> Result:
            plan = Plan(settings, str(self.scratch), ends_with_caller=True, home=self.home)
            async with AsyncSandbox(await launch(plan)) as sandbox:
                return await work(sandbox)

        return asyncio.run(run())

    def without_image(self, work: Work[Result]) -> Result:
        return self._run(self._plain, work)

    def in_image(self, root: Root, disk: str, facts: Facts, work: Work[Result], *, is_online: bool) -> Result:
        image = self.write_kit(root, disk, facts, Python(NO_PYTHON, PASSING), shares=False)
        profile = self._plain.profile
        profile = replace(profile, image=root.digest, network=profile.network if is_online else [])
        settings, made = replace(self._plain, profile=profile, kit=image.digest), [image.root.parent]
        try:
            made.append(prepare(self.home, settings, silent).folder)
            return self._run(settings, work)
        finally:
            for folder in made:
                discard(self.home, folder)
