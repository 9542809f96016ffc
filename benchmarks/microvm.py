"""The microVM: its template against a cold boot, and the rows of `speed`, without their targets."""

import asyncio
import subprocess
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import speed
from cellwall import SandboxError
from cellwall.backends.choice import backend_for
from cellwall.backends.microvm import kvm
from cellwall.backends.protocol import Launch
from cellwall.model.progress import silent
from cellwall.model.settings import Settings
from cellwall.sandbox.guest import Guest
from cellwall.sandbox.keeper import kept_run_folder
from cellwall.sandbox.origins import allowance_of
from cellwall.sandbox.prepare import prepare
from cellwall.store.home import Home
from cellwall_guest.protocol.frames import Lane
from driver import SANDBOX, Row, start_to_result

_PATIENCE = 600


async def _cold_boot(settings: Settings, home: Home) -> float:
    origin = prepare(home, settings, silent).origin
    with kept_run_folder(home) as run:
        (inputs := run.path / "inputs").mkdir()
        launch = Launch(origin, None, run.path, inputs, {}, allowance_of(settings), settings.limits.disk)
        began = time.perf_counter()
        guest = Guest(backend_for(settings, home), launch, 1 << 20)
        try:
            await guest.link.greet(_PATIENCE)
            await guest.ask(Lane.SHELL, "execute_request", {"code": "1", "silent": False}, _PATIENCE)
            return time.perf_counter() - began
        finally:
            await guest.destroy()


def rows(scratch: Path) -> Iterator[Row]:
    profile = {"backend": "microvm", "accel": "kvm"}
    try:
        kvm.check_device()
    except SandboxError:
        profile["accel"] = "tcg"
    flags = [f"--{key}={value}" for key, value in profile.items()]
    subprocess.run(["cellwall", "setup", *flags], check=True, stdout=subprocess.DEVNULL)
    cold = [asyncio.run(_cold_boot(Settings.check(profile), Home.current()))]
    starts = [start_to_result(SANDBOX, scratch, **profile) for _ in range(3)]
    yield Row(f"Start from the template, against a cold boot (`accel={profile['accel']}`)", cold, starts, 0.2)
    for row in speed.compared(scratch, profile, rounds=2 if profile["accel"] == "tcg" else 15):
        yield replace(row, target=None)
