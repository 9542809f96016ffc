"""`cellwall images`."""

import asyncio
from collections.abc import Callable
from dataclasses import replace
from datetime import datetime
from typing import Any

import click

from cellwall.cli.display import json_option, plain, print_json, print_table
from cellwall.model import roots as written
from cellwall.model.errors import ErrorCode, SandboxError
from cellwall.model.policy import load_policy
from cellwall.model.settings import Settings
from cellwall.model.units import format_size
from cellwall.sandbox import job
from cellwall.store import roots
from cellwall.store.cleanup import clean
from cellwall.store.home import Home


def _run(settings: Settings, **more: bool) -> str:
    def say(line: str) -> None:
        click.echo(plain(line), err=True)

    return str(asyncio.run(job.run(Home.current(), "imaging", settings.to_json() | more, say)))


def with_kit(settings: Settings) -> Settings:
    """Pulls or builds the profile's OCI image, if it has one."""
    return replace(settings, kit=_run(settings)) if settings.profile.root else settings


def _spelled(spell: Callable[[str], str], typed: str) -> str:
    try:
        return spell(typed)
    except ValueError as error:
        raise SandboxError(ErrorCode.INVALID_ARGUMENT, f"{error}.") from None


def _store(values: dict[str, Any], name: str | None, *, anew: bool) -> None:
    given = name and _spelled(written.in_registry, name)
    digest = _run(Settings.check(values, "the arguments"), root_only=True, anew=anew)
    if given:
        roots.write_name(Home.current(), roots.name_key(given), roots.Name(given, digest, is_given=True))
    click.echo(digest)


@click.group("images", invoke_without_command=True)
@json_option
@click.pass_context
def command(ctx: click.Context, as_json: bool) -> None:
    """List the stored OCI images, or pull, build or delete one."""
    if ctx.invoked_subcommand:
        return
    home = Home.current()
    names = sorted((name for _, name in roots.all_names(home) if name.shown), key=lambda each: each.shown)
    found = [(name.shown, root) for name in names if (root := roots.open_root(home, name.digest))]
    listed: list[dict[str, Any]] = [
        {"name": shown, "digest": root.digest, "size": root.size, "used": root.folder.stat().st_mtime}
        for shown, root in found
    ]
    if as_json:
        return print_json(listed)
    rows = [
        [
            each["name"],
            each["digest"][:19],
            format_size(each["size"]),
            f"{datetime.fromtimestamp(each['used']):%F %R}",
        ]
        for each in listed
    ]
    print_table(["name", "digest", "layers", "used"], rows, "No images.")


name_option = click.option("--name", "-t", help="A name for it, which `image` and FROM then take.")


@command.command()
@click.argument("image")
@name_option
def pull(image: str, name: str | None) -> None:
    """Store an image, and print its digest. A tag is resolved anew."""
    _store({"image": image}, name, anew=True)


@command.command()
@click.argument("dockerfile", default=".")
@name_option
@click.option("--context", help="The folder that COPY reads from, if it is not the Dockerfile's.")
@click.option("--build-arg", "pairs", multiple=True, metavar="NAME=VALUE", help="May be repeated.")
@click.option("--target", help="The stage to end with.")
@click.option(
    "--network", multiple=True, help="A host or host:port that the build may reach. May be repeated."
)
@click.option("--credentials", is_flag=True, help="Let COPY take files that look like credentials.")
@click.option("--no-cache", is_flag=True, help="Run every step again.")
def build(dockerfile: str, name: str | None, pairs: tuple[str, ...], no_cache: bool, **order: Any) -> None:
    """Build a Dockerfile, or the one in a folder, and print the image's digest."""
    if bad := [each for each in pairs if "=" not in each]:
        raise click.BadParameter(f"{bad[0]!r} is not NAME=VALUE.", param_hint="--build-arg")
    order |= {"path": dockerfile, "args": dict(each.split("=", 1) for each in pairs)}
    _store({"dockerfile": order | {"network": ",".join(order["network"])}}, name, anew=no_cache)


@command.command()
@click.argument("images", nargs=-1, required=True)
def delete(images: tuple[str, ...]) -> None:
    """Delete images, by name or digest. What a sandbox or a checkpoint needs stays until that goes."""
    home = Home.current()
    names, keys = dict(roots.all_names(home)), []
    for typed in images:
        found = [key for key, name in names.items() if typed and name.shown == typed]
        meant = "" if found else _spelled(written.reference, typed)
        is_digest = meant.startswith(written.DIGEST)
        found += [
            key
            for key, name in names.items()
            if name.shown and (name.digest.startswith(meant) if is_digest else name.shown == meant)
        ]
        if not found:
            raise SandboxError(
                ErrorCode.INVALID_ARGUMENT, f"No stored image is {typed!r}. Nothing was deleted."
            )
        keys += found
    kept_steps = {step for key, name in names.items() if key not in keys for step in name.steps}
    for key in {*keys, *(step for each in keys for step in names[each].steps)} - kept_steps:
        roots.name_file(home, key).unlink(missing_ok=True)
    clean(home, load_policy().retention)
    click.echo(f"Deleted {', '.join(map(plain, images))}.")
