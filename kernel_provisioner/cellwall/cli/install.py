"""`cellwall install`."""

import json
import os
import re
import sys
from pathlib import Path
from typing import Any

import click
from jupyter_core import paths as jupyter_paths

from cellwall.cli.profile_flags import profile_flags, profile_values
from cellwall.model.settings import Settings
from cellwall.sealing.probe import probe
from cellwall.store.home import Home

_PATH_KEYS = ("python", "mounts", "wheelhouse")


def kernelspec_for(title: str, values: dict[str, Any], folder: Path) -> dict[str, Any]:
    return {
        "argv": [
            sys.executable,
            "-P",
            "-m",
            "cellwall.supervisor",
            "--kernelspec",
            str(folder),
            "-f",
            "{connection_file}",
        ],
        "display_name": title,
        "language": "python",
        "interrupt_mode": "message",
        "kernel_protocol_version": "5.5",
        "metadata": {
            "debugger": True,
            "supported_encryption": ["curve"],
            "kernel_provisioner": {"provisioner_name": "cellwall", "config": values},
        },
    }


def install_kernelspec(slug: str, title: str, values: dict[str, Any], prefix: Path | None) -> Path:
    """For the user, or under `prefix`. Gives its folder."""
    profile = Settings.for_a_kernel(values, "the flags").profile
    if profile.interpreter != sys.executable:
        probe(Home.current(), profile.interpreter)
    values = values | {key: getattr(profile, key) for key in _PATH_KEYS if key in values}
    folder = (
        (prefix.absolute() / "share" / "jupyter" if prefix else Path(jupyter_paths.jupyter_data_dir()))
        / "kernels"
        / slug
    )
    target = folder / "kernel.json"
    if target.exists() and b"cellwall" not in target.read_bytes():
        raise click.ClickException(f"{folder} is another kernel's. Choose another name.")
    folder.mkdir(parents=True, exist_ok=True)
    draft = folder / ".kernel.json"
    # `env` may hold secrets, so a user's own kernelspec is private.
    with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o644 if prefix else 0o600), "w") as file:
        file.write(json.dumps(kernelspec_for(title, values, folder), indent=2) + "\n")
    draft.replace(target)
    for shipped in jupyter_paths.jupyter_path("kernels", "sandboxed-python"):
        for logo in Path(shipped).glob("logo-*"):
            if not (folder / logo.name).exists():
                (folder / logo.name).write_bytes(logo.read_bytes())
    return folder


@click.command("install")
@click.option(
    "--name", required=True, help='A kernel name such as big, or a title such as "Sandboxed Python, 16 GiB".'
)
@click.option("--display-name", help="The title in Jupyter's launcher.")
@click.option("--sys-prefix", is_flag=True, help="Install for this environment, not for this user.")
@click.option("--prefix", type=click.Path(file_okay=False, path_type=Path), help="Install under this prefix.")
@profile_flags
def command(name: str, display_name: str | None, sys_prefix: bool, prefix: Path | None, **flags: Any) -> None:
    """Write another kernelspec, with settings of its own."""
    slug = re.sub(r"[^a-z0-9._]+", "-", name.lower()).strip("-.")
    if not slug or re.search(r"[/\\]", name):
        raise click.BadParameter(
            "it needs a letter from a to z or a digit, and no slash.", param_hint="--name"
        )
    title = display_name or (f"Sandboxed Python ({name})" if slug == name else name)
    folder = install_kernelspec(
        slug, title, profile_values(flags), Path(sys.prefix) if sys_prefix else prefix
    )
    click.echo(f'Installed the kernel {slug} ("{title}") in {folder}')
