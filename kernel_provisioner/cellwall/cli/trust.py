"""`cellwall trust`."""

import click

from cellwall.cli.remembered import current_project, remember
from cellwall.model.grants import TRUST
from cellwall.store.home import Home


@click.command("trust")
def command() -> None:
    """Let cells read this folder's project, and apply their changes to its data files.

    That never includes the network, .env, or writing code. `cellwall grants revoke` withdraws it.
    """
    remember(Home.current(), TRUST, str(current_project()))
