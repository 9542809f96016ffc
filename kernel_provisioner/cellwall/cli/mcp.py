"""`cellwall mcp`."""

import asyncio
import importlib.util
import os
from typing import Any

import click

from cellwall.cli.profile_flags import profile_flags, profile_values
from cellwall.model.settings import Settings


@click.command("mcp")
@click.option("--one-shot", is_flag=True, help="Give every call a new sandbox, and keep nothing.")
@click.option("--connect", metavar="NOTEBOOK|ID", help="Work in this running notebook, or in this sandbox.")
@click.option(
    "--budget",
    type=click.IntRange(min=200),
    default=20_000,
    show_default=True,
    help="The most characters of output in one answer.",
)
@profile_flags
def command(one_shot: bool, connect: str | None, budget: int, **flags: Any) -> None:
    """Serve a sandbox to a model, by the Model Context Protocol over stdio."""
    if importlib.util.find_spec("mcp") is None:
        raise click.ClickException("This needs the mcp package. Run: pip install 'mcp>=2.4,<3'")
    from cellwall.mcp_server.server import serve
    from cellwall.sdk.launch import DEFAULTS, Plan, keep_spares

    values = profile_values(flags)
    if connect and (one_shot or values.keys() - {"cell_timeout"}):
        raise click.UsageError(
            "--connect takes the sandbox as it is: only --cell-timeout and --budget apply."
        )
    plan = Plan(Settings.check(values, "the flags", DEFAULTS), os.getcwd(), ends_with_caller=True)
    keep_spares(plan, delay=0)
    asyncio.run(serve(plan, one_shot=one_shot, connect=connect, budget=budget))
