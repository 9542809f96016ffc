"""`cellwall gc`."""

import click

from cellwall.cli.display import json_option, print_json
from cellwall.policy import load_policy
from cellwall.store.cleanup import clean
from cellwall.store.home import Home
from cellwall.store.quota import storage_used
from cellwall.units import format_size


@click.command("gc")
@json_option
def command(as_json: bool) -> None:
    """Remove what has expired and what nothing needs. Named checkpoints stay."""
    home, policy = Home.current(), load_policy()
    for doubt in policy.doubts:
        click.echo(f"Warning: {doubt}", err=True)
    removed, used = clean(home, policy.retention), storage_used(home)
    if as_json:
        return print_json({"removed": removed, "storage_used": used, "storage_quota": policy.storage_quota})
    counts = ", ".join(
        f"{count} {kind.removesuffix('s') if count == 1 else kind}" for kind, count in removed.items()
    )
    click.echo(f"Removed {counts}." if counts else "Nothing to remove.")
    click.echo(f"Checkpoints and artifacts take {format_size(used)} of {format_size(policy.storage_quota)}.")
