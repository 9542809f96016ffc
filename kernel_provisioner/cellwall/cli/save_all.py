"""`cellwall artifacts save --all`."""

import os
from dataclasses import replace
from pathlib import Path

import click

from cellwall.cli.display import plain
from cellwall.cli.remembered import current_project
from cellwall.model.errors import SandboxError
from cellwall.model.units import format_size
from cellwall.reports.cards import warnings_of
from cellwall.store.home import Home
from cellwall.store.notebooks.artifacts import REPLACED, Artifact, Artifacts
from cellwall.workspace.outbound.saving import save_in_place
from cellwall.workspace.outbound.writer import TakenError
from cellwall.workspace.rules.kinds import why_active


def folder_of(artifact: Artifact) -> Path:
    """Its notebook's folder, or for a sandbox with no notebook the current one."""
    return Path(artifact.owner).parent if os.path.isabs(artifact.owner) else Path.cwd()


def save_all(home: Home, notebook: str | None, into: Path | None, force: bool) -> None:
    project, newest = current_project(), {}
    for each in Artifacts(home).versions(notebook):
        if REPLACED not in each.marks and (notebook or Path(each.owner).is_relative_to(project)):
            newest[Path(each.root or folder_of(each), each.path)] = each
    if not newest:
        whose = (
            "that notebook"
            if notebook
            else f"the notebooks of {plain(str(project))}. --notebook names another"
        )
        raise click.ClickException(f"There are no artifacts of {whose}.")
    top = os.path.commonpath([each.root or folder_of(each) for each in newest.values()])
    problems = []
    for place, artifact in sorted(newest.items()):
        if why := why_active(artifact.path):
            # Nobody has looked at this list, so what a program could obey must be asked for by name.
            by_name = f"cellwall artifacts save {artifact.sha256[:12]} --in-place"
            click.echo(f"Left out {plain(str(place))}: {why}. Read it first, then run: {by_name}", err=True)
            continue
        try:
            if into is not None:
                into.mkdir(parents=True, exist_ok=True)
                artifact = replace(artifact, root=str(into.absolute()), path=os.path.relpath(place, top))
            saved = save_in_place(home, artifact, folder_of(artifact), force=force, record=into is None)
        except (TakenError, OSError, SandboxError) as error:
            problems.append(f"{plain(str(place))} was not saved: {error}.")
            continue
        warning = f"; {warnings_of(artifact)}" if artifact.marks else ""
        click.echo(f"Saved {plain(str(saved))} ({format_size(artifact.size)}{warning}).")
    if problems:
        raise click.ClickException(
            "\n".join(problems)
            + ("\n--force replaces a file, and keeps it as an artifact." if not force else "")
        )
