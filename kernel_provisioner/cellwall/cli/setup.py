"""`cellwall setup`."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from cellwall.backends.choice import backend_for
from cellwall.backends.gvisor.diagnosis import namespace_problem
from cellwall.backends.gvisor.download import Source, install_runtime
from cellwall.backends.gvisor.runtime import Runtime, chosen_runtime
from cellwall.backends.microvm import assembly, kvm, parts
from cellwall.cli.display import progress_bar
from cellwall.cli.images import with_kit
from cellwall.cli.install import install_kernelspec
from cellwall.cli.profile_flags import profile_flags, profile_values
from cellwall.cli.shared_store import fill, uids_of
from cellwall.model.errors import ErrorCode, SandboxError
from cellwall.model.policy import FILE_NAME
from cellwall.model.progress import Progress
from cellwall.model.settings import Settings
from cellwall.model.units import format_size
from cellwall.sandbox.prepare import prepare, sealed_image
from cellwall.sandbox.trial import try_runtime
from cellwall.store.cleanup import clean
from cellwall.store.disk import locked
from cellwall.store.home import Home
from cellwall.store.images import open_image
from cellwall.store.shared import follow, open_store, store_of

_OWN_PARTS = {name: program for name, (program, _) in parts.PROGRAMS.items()} | {
    parts.KERNEL: "kernel (a bzImage)",
    parts.MODULES: "kernel's modules (a folder)",
}


def _part_flags(command: Callable[..., None]) -> Callable[..., None]:
    for name, what in reversed(_OWN_PARTS.items()):
        kind = click.Path(
            exists=True, resolve_path=True, dir_okay=name == parts.MODULES, file_okay=name != parts.MODULES
        )
        command = click.option(f"--{name}", type=kind, help=f"For a microVM: your own {what}.")(command)
    return command


def _install_runsc(
    home: Home, settings: Settings, progress: Progress, source: Source, renew: bool
) -> Runtime:
    # What no runsc could mend is found first, so that none is downloaded or blamed for it.
    if settings.profile.backend == "gvisor" and (problem := namespace_problem()):
        raise SandboxError(ErrorCode.BACKEND_UNAVAILABLE, problem)
    with locked(home.common.locks / "store", shared=True):
        # What the shared store has, its administrator keeps current.
        sealed_image(home, settings.profile, progress, rescan=store_of(home) is None)
    if source == "auto" and store_of(home) and (runtime := chosen_runtime(home)):
        return runtime
    return install_runtime(
        home,
        progress,
        lambda runtime: try_runtime(home, settings, runtime.digest, progress),
        source=source,
        renew=renew,
        on_passed_over=lambda why: click.echo(f"Warning: {why}", err=True),
    )


@click.command("setup")
@click.option(
    "--runsc",
    type=click.Choice(["auto", "path", "debian", "release"], case_sensitive=False),
    default="auto",
    envvar="CELLWALL_RUNSC",
    show_envvar=True,
    help="Where to get runsc. auto takes the newest that works, which is usually gVisor's own release.",
)
@click.option("--renew", is_flag=True, help="Fetch Debian's packages again, for their fixes.")
@click.option(
    "--shared",
    type=click.Path(file_okay=False, resolve_path=True, path_type=Path),
    help="Fill this folder, for all users.",
)
@click.option(
    "--for", "users", multiple=True, metavar="USER|@GROUP", help="With --shared: who gets a template there."
)
@_part_flags
@profile_flags
def command(runsc: Source, renew: bool, shared: Path | None, users: tuple[str, ...], **flags: Any) -> None:
    """Get a backend's programs and seal the Python environment. Safe to repeat or interrupt."""
    given = {name: path for name in _OWN_PARTS if (path := flags.pop(name.replace("-", "_")))}
    settings = Settings.for_a_kernel(values := profile_values(flags), "the flags")
    for doubt in settings.policy.doubts:
        click.echo(f"Warning: {doubt}", err=True)
    is_microvm = settings.profile.backend == "microvm"
    if given and not is_microvm:
        raise click.UsageError(f"--{next(iter(given))} needs --backend microvm.")
    if parts.MODULES in given and parts.KERNEL not in given:
        raise click.UsageError(f"--{parts.MODULES} needs --{parts.KERNEL}.")
    if is_microvm and settings.profile.accel == "kvm":
        kvm.check_device()
    if shared and (settings.profile.backend != "gvisor" or settings.profile.root):
        raise click.UsageError("--shared is for gVisor on this machine, with no image.")
    if users and not shared:
        raise click.UsageError("--for needs --shared.")
    uids = uids_of(users)
    home = open_store(shared) if shared else Home.current()
    follow(home, None if shared else settings.policy.shared_store)
    backend = backend_for(settings, home)
    with progress_bar() as progress:
        if is_microvm:
            programs = f"guest  {assembly.install_runtime(home, progress, given, renew=renew).versions}"
        else:
            runtime = _install_runsc(home, settings, progress, runsc, renew)
            programs = f"runsc  {runtime.version}, from {runtime.source}"
        image = open_image(home, prepare(home, with_kit(settings), progress, rescan=is_microvm).origin.image)
        if shared:
            fill(home, settings, uids, progress)
        progress("Removing what is no longer used", 0, 0)
        clean(home, settings.policy.retention, wait=False)
    click.echo(programs)
    click.echo(f"image  {image.digest[:12]}: {len(image.packages)} packages, {format_size(image.size)}")
    title = "Sandboxed Python (microVM)" if is_microvm else "Sandboxed Python"
    if is_microvm:
        install_kernelspec("sandboxed-python-microvm", title, values, None)
    if backend.caveat:
        click.echo(backend.caveat)
    if shared:
        return click.echo(
            f'Ready. In the system\'s {FILE_NAME}, set "shared_store": {json.dumps(str(shared))}.'
        )
    return click.echo(f'Ready. Choose the kernel "{title}" in Jupyter.')
