"""Seals the environment and builds its template, when either is missing.

A supervisor runs this as a program, so that the memory which sealing takes is given back: settings
come on stdin, progress goes to stderr, and the template's folder or an error comes on stdout.
"""

import asyncio
import json
import os
import signal
import sys
from dataclasses import asdict, replace
from pathlib import Path

from cellwall.backends.choice import backend_for
from cellwall.backends.protocol import Backend, Launch
from cellwall.model.errors import ErrorCode, SandboxError
from cellwall.model.in_force import FixedProfile
from cellwall.model.messages import DEBUG_INFO
from cellwall.model.progress import Lines, Progress, log
from cellwall.model.settings import Settings
from cellwall.sandbox.guest import Guest
from cellwall.sandbox.keeper import kept_run_folder
from cellwall.sandbox.origins import allowance_of, origin_of
from cellwall.sandbox.rehearsal import rehearse, try_tools
from cellwall.sandbox.workshop import Workshop
from cellwall.sealing.seal import seal
from cellwall.store import templates
from cellwall.store.disk import discard, locked, partial_folder, rename_durably, sync_path, write_record
from cellwall.store.home import Home
from cellwall.store.images import Image, open_image
from cellwall.store.templates import Template, find_template, template_folder
from cellwall_guest import linux
from cellwall_guest.protocol.frames import Lane

_BOOT_PATIENCE = 600
_BOOT_MEMORY = 4 << 30


def sealed_image(home: Home, profile: FixedProfile, progress: Progress, *, rescan: bool = False) -> Image:
    return seal(home, profile.interpreter, profile.tools, progress, Workshop(home).ask, rescan=rescan)


def prepare(
    home: Home,
    settings: Settings,
    progress: Progress,
    *,
    rescan: bool = False,
    suspect: str | None = None,
    runtime: str | None = None,
) -> Template:
    """`suspect` is the identity of a template that would not restore. It is replaced if a new one builds.

    `runtime` is the digest of one to use in place of the current one. An OCI root needs `settings.kit`.
    """
    profile = settings.profile
    backend = backend_for(settings, home)
    with locked(home.common.locks / "store", shared=True):
        runtime = runtime or backend.runtime()
        image = open_image(home, settings.kit) if settings.kit else None
        image = image or sealed_image(home, profile, progress, rescan=rescan)
        origin = origin_of(settings, backend, runtime, image)
        folder = template_folder(home, origin)
        with locked(home.common.locks / f"template-{folder.name}"):
            if (template := find_template(home, origin)) and template.identity != suspect:
                return template
            backend.prepare(origin, progress)
            progress("Starting the kernel once, to keep as a template", 0, 0)
            # Clones get their own limit, so a small one must not keep the template from being built.
            allowance = replace(
                allowance_of(settings), memory=max(settings.limits.memory, _BOOT_MEMORY), cpus=origin.cpus
            )
            try:
                with kept_run_folder(home) as run, partial_folder(home) as partial:
                    (run.path / "inputs").mkdir()
                    launch = Launch(
                        origin, None, run.path, run.path / "inputs", {}, allowance, settings.limits.disk
                    )
                    asyncio.run(_build(backend, launch, partial / "template", profile))
                    discard(home, folder)
                    rename_durably(partial / "template", folder)
            except OSError as error:
                raise SandboxError(
                    ErrorCode.BACKEND_UNAVAILABLE, f"The template could not be built: {error}."
                ) from error
            template = find_template(home, origin)
    assert template is not None
    return template


async def _build(backend: Backend, launch: Launch, folder: Path, profile: FixedProfile) -> None:
    folder.mkdir(mode=0o700)
    guest = Guest(backend, launch, 1 << 20)
    try:
        await guest.arrive()
        await guest.link.greet(_BOOT_PATIENCE)
        kernel_info = await guest.ask(Lane.SHELL, "kernel_info_request", {}, _BOOT_PATIENCE)
        debug_info = await guest.ask(Lane.CONTROL, "debug_request", DEBUG_INFO)
        await rehearse(guest, profile.interpreter)
        await try_tools(guest, profile.tools)
        await guest.pause()
        await guest.snapshot(folder)
    except TimeoutError:
        message = f"The kernel did not start within {_BOOT_PATIENCE} s. Is a `preload` module stuck?"
        raise SandboxError(ErrorCode.BACKEND_UNAVAILABLE, message) from None
    except SandboxError as error:
        if error.code != ErrorCode.CHECKPOINT_FAILED:
            raise
        raise SandboxError(
            ErrorCode.BACKEND_UNAVAILABLE, f"The template could not be saved: {error}."
        ) from None
    finally:
        await guest.destroy()
    for path in folder.iterdir():
        path.chmod(0o600)
        sync_path(path)
    record: dict[str, object] = {
        "origin": asdict(launch.origin),
        "kernel_info": kernel_info,
        "debug_info": debug_info,
    }
    record["identity"] = os.urandom(8).hex()
    write_record(folder / templates.RECORD, templates.FORMAT, record)


def main() -> None:
    linux.prctl(linux.PR_SET_PDEATHSIG, signal.SIGKILL)
    told = json.load(sys.stdin)
    try:
        template = prepare(
            Home(Path(sys.argv[1])), Settings.from_json(told), Lines(log), suspect=told["suspect"]
        )
        print(json.dumps({"template": str(template.folder)}))
    except SandboxError as error:
        print(json.dumps({"error": error.to_json()}))


if __name__ == "__main__":
    main()
