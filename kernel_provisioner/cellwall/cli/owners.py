"""The option that narrows a listing to one notebook."""

import os

import click

from cellwall.store.home import Home
from cellwall.store.notebooks.register import NotebookRegister


def _owner(ctx: click.Context, parameter: click.Parameter, value: str | None) -> str | None:
    return (
        os.path.realpath(value)
        if value and (os.path.exists(value) or "." in value or "/" in value)
        else value
    )


def _key(ctx: click.Context, parameter: click.Parameter, value: str | None) -> str | None:
    owner = _owner(ctx, parameter, value)
    is_path = owner is not None and os.path.isabs(owner)
    return NotebookRegister(Home.current()).key_for_person(str(owner)) if is_path else owner


_HELP = "Only this notebook's, or this sandbox id's."
# The first gives the key that things are stored under, and the second the path, as the audit log has it.
notebook_option = click.option("--notebook", callback=_key, help=_HELP)
notebook_path_option = click.option("--notebook", callback=_owner, help=_HELP)
