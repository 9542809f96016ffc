"""The option that narrows a listing to one notebook."""

import os

import click


def _owner(ctx: click.Context, parameter: click.Parameter, value: str | None) -> str | None:
    return (
        os.path.realpath(value)
        if value and (os.path.exists(value) or "." in value or "/" in value)
        else value
    )


notebook_option = click.option(
    "--notebook", callback=_owner, help="Only this notebook's, or this sandbox id's."
)
