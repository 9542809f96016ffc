"""`cellwall gc`."""

from pathlib import Path

import click

from cellwall.cli.display import json_option, plain, print_json
from cellwall.model.policy import load_policy
from cellwall.model.units import format_size
from cellwall.store.changes.log import without_project
from cellwall.store.cleanup import clean
from cellwall.store.disk import discard
from cellwall.store.home import Home
from cellwall.store.quota import storage_used


def _warn_of(path: Path) -> None:
    click.echo(
        f"Warning: {path} is damaged, or was written by a later release. It was left alone, with all that it "
        "may need. If it is a checkpoint, `cellwall checkpoints delete` takes its id.",
        err=True,
    )


@click.command("gc")
@click.option(
    "--lost-changes", is_flag=True, help="Also discard the pending changes of projects that are gone."
)
@click.option("--records", is_flag=True, help="Also delete all runs that were recorded for reuse.")
@json_option
def command(lost_changes: bool, records: bool, as_json: bool) -> None:
    """Remove what has expired and what nothing needs. Named checkpoints and pending changes stay."""
    home, policy = Home.current(), load_policy()
    for doubt in policy.doubts:
        click.echo(f"Warning: {doubt}", err=True)
    for folder, project in without_project(home).items():
        if lost_changes:
            discard(home, folder)
        else:
            click.echo(
                f"Changes are pending for {plain(str(project))}, which was moved or deleted. They follow a "
                "project that is opened at its new place; --lost-changes discards them.",
                err=True,
            )
    for folder in home.records.iterdir() if records else ():
        discard(home, folder)
    removed, used = clean(home, policy.retention, on_unreadable=_warn_of), storage_used(home)
    if as_json:
        return print_json({"removed": removed, "storage_used": used, "storage_quota": policy.storage_quota})
    counts = ", ".join(
        f"{count} {kind.removesuffix('s') if count == 1 else kind}" for kind, count in removed.items()
    )
    click.echo(f"Removed {counts}." if counts else "Nothing to remove.")
    click.echo(
        f"Stored files and checkpoints take {format_size(used)} of {format_size(policy.storage_quota)}."
    )
