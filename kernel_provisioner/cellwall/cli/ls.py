"""`cellwall ls`."""

import asyncio

import click

from cellwall.cli.display import json_option, print_json, print_table
from cellwall.client.control import list_sandboxes
from cellwall.model.units import format_size
from cellwall.store.home import Home


@click.command("ls")
@json_option
def command(as_json: bool) -> None:
    """List your sandboxes."""
    sandboxes = asyncio.run(list_sandboxes(Home.current()))
    if as_json:
        return print_json(sandboxes)
    rows = [
        [
            each["id"],
            each["state"],
            each["backend"],
            format_size(each["memory_used"]),
            each["notebook"] or "-",
        ]
        for each in sandboxes
    ]
    print_table(["id", "state", "backend", "memory", "notebook"], rows, "No sandbox is running.")
