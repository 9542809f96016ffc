"""`cellwall setup`."""

from typing import Any, Literal

import click

from cellwall.backends.gvisor.download import install_runtime
from cellwall.backends.protocol import backend_for
from cellwall.cli.display import progress_bar
from cellwall.cli.profile_flags import profile_flags, profile_values
from cellwall.settings import Settings
from cellwall.store.cleanup import clean
from cellwall.store.home import Home
from cellwall.store.images import open_image
from cellwall.supervisor.prepare import prepare
from cellwall.units import format_size


@click.command("setup")
@click.option(
    "--runsc",
    type=click.Choice(["auto", "path", "debian", "release"]),
    default="auto",
    help="Where to get runsc. auto tries PATH, Debian's package, then gVisor's own release.",
)
@profile_flags
def command(runsc: Literal["auto", "path", "debian", "release"], **flags: Any) -> None:
    """Get runsc and seal the Python environment. Safe to repeat or interrupt."""
    settings = Settings.check(profile_values(flags), "the flags")
    home = Home.current()
    backend_for(settings.profile, home)
    with progress_bar() as progress:
        runtime = install_runtime(home, progress, source=runsc)
        image = open_image(home, prepare(home, settings, progress, rescan=True).origin.image)
        progress("Removing what is no longer used", 0, 0)
        clean(home, settings.policy.retention, wait=False)
    click.echo(f"runsc  {runtime.version}, from {runtime.source}")
    click.echo(f"image  {image.digest[:12]}: {len(image.packages)} packages, {format_size(image.size)}")
    click.echo('Ready. Choose the kernel "Sandboxed Python" in Jupyter.')
