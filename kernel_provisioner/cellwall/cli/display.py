"""Tables, JSON and progress on the terminal. Names from notebooks and cells are shown as plain text."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import click

from cellwall.model.progress import Progress

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


def plain(text: str) -> str:
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


def print_json(value: Any) -> None:
    click.echo(json.dumps(value, indent=2))


def print_table(head: Sequence[str], rows: Sequence[Sequence[str]], empty: str) -> None:
    if not rows:
        return click.echo(empty)
    table = [[title.upper() for title in head], *([plain(cell) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    for row in table:
        click.echo("  ".join(map(str.ljust, row, widths)).rstrip())


@contextmanager
def progress_bar() -> Iterator[Progress]:
    """A bar on a terminal, and a line for each step elsewhere."""
    from rich import progress
    from rich.console import Console

    console = Console(stderr=True)
    columns = (progress.TextColumn("{task.description}", markup=False), progress.BarColumn())
    with progress.Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as bar:
        task, steps = bar.add_task("", total=None), [""]

        def show(step: str, done: int, total: int) -> None:
            nonlocal task
            if step != steps[-1]:
                steps.append(step)
                bar.remove_task(task)
                task = bar.add_task(step, total=total or None)
                if not console.is_terminal:
                    click.echo(f"{step}...", err=True)
            bar.update(task, completed=done)

        yield show
