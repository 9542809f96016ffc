"""`cellwall sbom`."""

from typing import Any

import click

from cellwall.cli.display import progress_bar
from cellwall.cli.profile_flags import profile_flags, profile_values
from cellwall.model.errors import ErrorCode, SandboxError
from cellwall.model.settings import Settings
from cellwall.sealing.seal import seal
from cellwall.store.disk import locked
from cellwall.store.home import Home
from cellwall.store.images import BILL


def _digest_of(home: Home, typed: str) -> str:
    start = typed.strip().lower().removeprefix("sha256:")
    found = [folder.name for folder in home.images.iterdir() if folder.name.startswith(start)]
    if len(found) != 1:
        problem = "Several images have a digest that begins" if found else "No stored image has the digest"
        raise SandboxError(ErrorCode.INVALID_ARGUMENT, f"{problem} {typed!r}.")
    return found[0]


@click.command("sbom")
@click.argument("image", required=False)
@profile_flags
def command(image: str | None, **flags: Any) -> None:
    """Print an image's packages as CycloneDX JSON.

    IMAGE is a digest, or its start, as `cellwall log` shows it. Without one, it is the image that a
    sandbox with these flags would get.
    """
    home = Home.current()
    with locked(home.locks / "store", shared=True):
        if image is None:
            profile = Settings.check(profile_values(flags), "the flags").profile
            with progress_bar() as progress:
                image = seal(home, profile.python, profile.tools, progress).digest
        click.echo((home.images / _digest_of(home, image) / BILL).read_text())
