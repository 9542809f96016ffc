"""The `cellwall` command. Each subcommand is a module, imported only when it is asked for."""

import importlib
import sys

import click

from cellwall.model.errors import SandboxError
from cellwall.model.settings import require_linux

_COMMANDS = (
    "setup",
    "doctor",
    "install",
    "run",
    "ls",
    "changes",
    "checkpoints",
    "artifacts",
    "images",
    "allow",
    "deny",
    "trust",
    "grants",
    "log",
    "sbom",
    "gc",
    "mcp",
    "serve",
)


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, name: str) -> click.Command | None:
        if name not in _COMMANDS:
            return None
        require_linux()
        command: click.Command = importlib.import_module(f"cellwall.cli.{name}").command
        return command


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="cellwall")
def cellwall() -> None:
    """Run Jupyter kernels in a sandbox. Begin with `cellwall setup`."""


def main() -> None:
    try:
        cellwall()
    except SandboxError as error:
        sys.exit(f"Error: {error} [{error.code}]")
    except OSError as error:
        sys.exit(f"Error: {error}")
