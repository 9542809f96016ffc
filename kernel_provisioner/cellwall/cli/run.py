"""`cellwall run`."""

import asyncio
import signal
import sys
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import click

from cellwall.cli.display import json_option, plain, print_json
from cellwall.cli.profile_flags import profile_flags, profile_values
from cellwall.cli.programs import CodeCell, is_notebook, read_notebook, read_script, script_cell
from cellwall.model.errors import ErrorCode, SandboxError
from cellwall.model.settings import Settings
from cellwall.model.units import counted
from cellwall.outputs.text import without_surrogates
from cellwall.reports.cards import artifact_row, artifact_summary
from cellwall.reports.changes import some_of
from cellwall.sdk import AsyncSandbox, Change, Execution, Result
from cellwall.sdk.launch import DEFAULTS, Plan
from cellwall.sdk.one_shot import used_once
from cellwall.sdk.transcript import cell_results, write_notebook
from cellwall.store.home import Home
from cellwall.store.notebooks.artifacts import Artifact, Artifacts
from cellwall.store.notebooks.register import NotebookRegister

_TIMED_OUT = 124  # As timeout(1) has it.


def _say(text: str) -> None:
    click.echo(without_surrogates(text), err=True)


def _some_of(changes: list[Change]) -> str:
    return some_of([each.to_json() for each in changes])


@dataclass
class _Run:
    is_script: bool
    is_quiet: bool  # Whether output is kept for the JSON, and not shown.
    sandbox_id: str | None = None
    exit_code: int = 0
    executions: list[Execution] = field(default_factory=list)
    failure: Execution | None = None
    project: str | None = None
    unapplied: list[Change] = field(default_factory=list)

    def _show(self, text: str, err: bool = False) -> None:
        if not self.is_quiet:
            click.echo(without_surrogates(text), nl=False, err=err)

    def _show_result(self, result: Result) -> None:
        # A script's standard output holds only what it printed.
        self._show(f"{result.text or ', '.join(result.data)}\n", err=self.is_script)

    async def _cell(self, sandbox: AsyncSandbox, cell: CodeCell) -> Execution:
        execution = await sandbox.run_code(
            cell.code,
            on_stdout=self._show,
            on_stderr=lambda text: self._show(text, err=True),
            on_result=self._show_result,
            tags=cell.tags,
        )
        self.executions.append(execution)
        cell.fields.update(cell_results(execution.outputs, execution.execution_count))
        if execution.reused:
            _say("Reused from an earlier run.")
        for note in execution.notes:
            _say(plain(note))
        return execution

    def _stop_on_signals(self) -> None:
        """So that the sandbox is shut down in order, and what was done so far is still reported."""
        task = asyncio.current_task()
        assert task is not None

        def stop(number: int) -> None:
            self.exit_code = 128 + number
            task.cancel()

        for number in (signal.SIGINT, signal.SIGTERM):
            task.get_loop().add_signal_handler(number, stop, number)

    async def all(self, plan: Plan, cells: list[CodeCell], keep_going: bool) -> None:
        self._stop_on_signals()
        async with used_once(plan, {}) as sandbox:
            self.sandbox_id = sandbox.sandbox_id
            try:
                await self._cells(sandbox, cells, keep_going)
            finally:
                with suppress(SandboxError):  # It may have ended already.
                    self.project = (await sandbox.get_info()).project
                    self.unapplied = await sandbox.changes()

    async def _cells(self, sandbox: AsyncSandbox, cells: list[CodeCell], keep_going: bool) -> None:
        for number, cell in enumerate(cells, 1):
            if not self.is_script:
                _say(f"[{number}/{len(cells)}] {plain(cell.code.strip().splitlines()[0][:70])}")
            execution = await self._cell(sandbox, cell)
            if (error := execution.error) is None:
                continue
            status = _TIMED_OUT if error.code == ErrorCode.CELL_TIMEOUT else 1
            if self.is_script and error.name == "SystemExit" and error.value.lstrip("-").isdecimal():
                status = int(error.value[-9:]) % 256 or 1
            elif self.is_script and error.code:
                _say(f"Error: {error.value} [{error.code}]")
            else:
                _say(error.traceback)
            if "raises-exception" in cell.tags and error.code is None:
                continue
            self.exit_code, self.failure = self.exit_code or status, self.failure or execution
            if error.state_lost or not keep_going:
                return

    def tell_of_unapplied(self, artifacts: list[Artifact], folder: Path) -> None:
        kept = {Path(each.root or folder, each.path) for each in artifacts}
        written = [each for each in self.unapplied if each.type == "file" and each.kind != "deleted"]
        lost = [each for each in written if Path(self.project or folder, each.path) not in kept]
        count = counted(len(self.unapplied), "change")
        words = [
            f"Not applied to your files: {count} ({_some_of(self.unapplied)}).",
            "A run's changes are its own, and end with it.",
        ]
        if len(lost) < len(written):
            but = f", except for: {_some_of(lost)}" if lost else ""
            words.append(f"The written files are kept as artifacts{but}.")
        words.append("To apply them, run with --writable GLOB, or --writable all:GLOB for code too.")
        _say(" ".join(words))

    def report(self, artifacts: list[Artifact]) -> dict[str, Any]:
        error = self.failure and self.failure.error
        return {
            "sandbox": self.sandbox_id,
            "exit_code": self.exit_code,
            "cells": len(self.executions),
            "reused": sum(each.reused for each in self.executions),
            "stdout": "".join(text for each in self.executions for text in each.logs.stdout),
            "stderr": "".join(text for each in self.executions for text in each.logs.stderr),
            "truncated": any(each.truncated for each in self.executions),
            "error": asdict(error) if error else None,
            "artifacts": [artifact_summary(each) | {"exported": each.exported} for each in artifacts],
        }


@click.command("run")
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.argument("arguments", nargs=-1)
@click.option(
    "-o",
    "--output",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Write the executed notebook here, even if a cell fails.",
)
@click.option("--keep-going", is_flag=True, help="Run a notebook's later cells after one fails.")
@json_option
@profile_flags
def command(
    file: Path, arguments: tuple[str, ...], output: Path | None, keep_going: bool, as_json: bool, **flags: Any
) -> None:
    """Run a script or a notebook in a sandbox, and list the files that it wrote.

    The sandbox sees the files beside FILE, and changes only those that --writable covers. A script counts
    as one cell, and a cell may take 60 s unless --cell-timeout says otherwise. Put -- before ARGUMENTS for a
    script that begin with a dash.

    Exits with the script's own status, 1 if a cell failed, 124 on a timeout and 130 on Ctrl-C.
    """
    defaults = {"cell_timeout": DEFAULTS["cell_timeout"]}
    settings = Settings.check(profile_values(flags), "the flags", defaults)
    if not file.is_file():
        raise click.BadParameter(f"{file} is not a regular file.", param_hint="FILE")
    if is_notebook(file):
        if arguments:
            raise click.UsageError("A notebook takes no arguments. --env NAME=VALUE gives it variables.")
        notebook, cells = read_notebook(file)
    elif output or keep_going:
        raise click.UsageError("--output and --keep-going are for notebooks.")
    else:
        notebook, cells = None, [CodeCell(script_cell([file.name, *arguments], read_script(file)), [], {})]
    folder = file.parent.resolve()
    run = _Run(is_script=notebook is None, is_quiet=as_json)
    try:
        asyncio.run(run.all(Plan(settings, str(folder), session=file.name), cells, keep_going))
    except asyncio.CancelledError:
        _say("Interrupted.")
    if notebook is not None and output is not None:
        write_notebook(notebook, output)
        _say(f"Wrote {plain(str(output))}.")
    # Read from the store, which also has the files that were flushed as the interpreter ended.
    versions = Artifacts(Home.current()).versions(
        NotebookRegister(Home.current()).key_at(str(file.resolve()))
    )
    artifacts = list({each.path: each for each in versions if each.sandbox == run.sandbox_id}.values())
    if as_json:
        print_json(run.report(artifacts))
    elif artifacts:
        _say(f"{counted(len(artifacts), 'file')} written in the sandbox:")
        for artifact in artifacts:
            _say("  " + plain("  ".join(artifact_row(artifact, Path.cwd()))))
    if run.unapplied:
        run.tell_of_unapplied(artifacts, folder)
    sys.exit(run.exit_code)
