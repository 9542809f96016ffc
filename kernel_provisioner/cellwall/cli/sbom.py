"""`cellwall sbom`."""

import asyncio
import json
from typing import Any

import click

from cellwall.cli.allow import client_for
from cellwall.cli.display import progress_bar
from cellwall.cli.images import with_kit
from cellwall.cli.profile_flags import profile_flags, profile_values
from cellwall.cli.remembered import current_project
from cellwall.model import control_calls as api
from cellwall.model.errors import ErrorCode, SandboxError
from cellwall.model.settings import Settings
from cellwall.sandbox.prepare import sealed_image
from cellwall.sealing.bill import with_packages
from cellwall.store.disk import locked
from cellwall.store.home import Home
from cellwall.store.images import BILL
from cellwall.store.notebooks.projects import PinnedPackages
from cellwall.store.packages import open_package


def _digest_of(home: Home, typed: str) -> str:
    start = typed.strip().lower().removeprefix("sha256:")
    found = [folder.name for folder in home.images.iterdir() if folder.name.startswith(start)]
    if len(found) != 1:
        problem = "Several images have a digest that begins" if found else "No stored image has the digest"
        raise SandboxError(ErrorCode.INVALID_ARGUMENT, f"{problem} {typed!r}.")
    return found[0]


@click.command("sbom")
@click.argument("digest", required=False)
@click.option("--sandbox", metavar="ID", help="A running sandbox's image, with all that it has installed.")
@profile_flags
def command(digest: str | None, sandbox: str | None, **flags: Any) -> None:
    """Print an image's packages as CycloneDX JSON.

    DIGEST is an image's, or its start, as `cellwall log` shows it. Without one, it is the image that a
    sandbox with these flags would get, with the packages that this folder's project remembers.
    """
    home, added = Home.current(), []
    with locked(home.common.locks / "store", shared=True):
        if sandbox is not None:
            info = asyncio.run(client_for(home, sandbox).call(api.Info()))
            digest, added = info["image"], info.get("packages", [])
        elif digest is None:
            settings = Settings.check(profile_values(flags), "the flags")
            with progress_bar() as progress:
                digest = with_kit(settings).kit or sealed_image(home, settings.profile, progress).digest
            keys = {
                key for each in PinnedPackages(home, str(current_project())).all().values() for key in each
            }
            added = [each.summary() for key in sorted(keys) if (each := open_package(home, key))]
        text = (home.images / _digest_of(home, str(digest)) / BILL).read_text()
    click.echo(json.dumps(with_packages(json.loads(text), added), indent=2) if added else text)
