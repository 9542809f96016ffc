"""`cellwall gc`."""

from pathlib import Path

import click

from cellwall.cli.display import json_option, print_json
from cellwall.model.policy import load_policy
from cellwall.model.units import format_size
from cellwall.store.cleanup import clean
from cellwall.store.home import Home
from cellwall.store.quota import storage_used


def _warn_of(path: Path) -> None:
    click.echo(
        f"Warning: {path} is damaged, or was written by a later release. It was left alone, with all that it "
        "may need. If it is a checkpoint, `cellwall checkpoints delete` takes its id.",
        err=True,
    )


@click.command("gc")
@json_option
def command(as_json: bool) -> None:
    """Remove what has expired and what nothing needs. Named checkpoints stay."""
    home, policy = Home.current(), load_policy()
    for doubt in policy.doubts:
        click.echo(f"Warning: {doubt}", err=True)
    removed, used = clean(home, policy.retention, on_unreadable=_warn_of), storage_used(home)
    if as_json:
        return print_json({"removed": removed, "storage_used": used, "storage_quota": policy.storage_quota})
    counts = ", ".join(
        f"{count} {kind.removesuffix('s') if count == 1 else kind}" for kind, count in removed.items()
    )
    click.echo(f"Removed {counts}." if counts else "Nothing to remove.")
    click.echo(f"Checkpoints and artifacts take {format_size(used)} of {format_size(policy.storage_quota)}.")
