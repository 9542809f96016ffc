"""Writes an image's kit: the guest's code, its interpreter's packages, and what it must know of the image."""

import json
import os
import shutil
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

from cellwall.imaging import bill
from cellwall.imaging.own_python import OwnPython, script
from cellwall.model.in_force import NO_PYTHON
from cellwall.roots.disk import Disk
from cellwall.roots.tree import find
from cellwall.store import packages
from cellwall.store.disk import partial_folder, rename_durably, write_record
from cellwall.store.home import Home
from cellwall.store.images import BILL, FORMAT, OCI, Image, Oci, open_image
from cellwall.store.roots import Config, Root
from cellwall_guest.linux import sync_file_system
from cellwall_guest.protocol import kit, paths, sealed
from cellwall_guest.protocol.users import User

USUAL_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
PASSING = "It serves one step."  # The note of a kit that is not kept.
_ASIDE = "/run/workspace"  # Where the workspace is, if the image needs that name itself.


@dataclass(frozen=True)
class Facts:
    """What is read from an image's files."""

    user: User
    has_shell: bool
    uses_workspace: bool
    python: str | None  # The first on its PATH.
    components: list[dict[str, str]]

    @property
    def ids(self) -> tuple[int, int]:
        return self.user.uid, self.user.gid


@dataclass(frozen=True)
class Python:
    """The one that runs cells."""

    whose: str  # As `Oci.python`.
    note: str = ""
    version: str = ""
    packages: dict[str, str] = field(default_factory=dict)
    may_pass: bool = False  # Whether there is none for a cause that may.
    # For the image's own.
    executable: str = ""
    site: str | None = None
    prefix: str | None = None
    platform: str = ""
    supplied: list[str] = field(default_factory=list)  # The keys of stored packages.


def variables_of(config: Config) -> dict[str, str]:
    return {"PATH": USUAL_PATH, "HOSTNAME": paths.HOSTNAME} | config.env


def look_at(disk: Disk, config: Config, user: str) -> Facts:
    """Raises LookupError for an unknown user."""

    def is_program(path: str) -> bool:
        return (node := find(disk.top, path)) is not None and node.is_file and bool(node.mode & 0o111)

    folders = variables_of(config)["PATH"].split(":")
    pythons = (f"{each}/{name}" for each in folders for name in ("python3", "python") if each.startswith("/"))
    workspace = disk.top.children.get(paths.WORKSPACE.strip("/"))
    return Facts(
        disk.user(user),
        is_program("/bin/sh"),
        workspace is not None and bool(workspace.children or not workspace.is_folder),
        next(filter(is_program, pythons), None),
        bill.system_packages(disk),
    )


def _replace(path: Path, text: str, mode: int = 0o444) -> None:
    path.unlink(missing_ok=True)  # It may be a link to a sealed file.
    path.write_text(text)
    path.chmod(mode)


def _write_program(program: Path, host: OwnPython, python: Python, told: kit.Kit, places: str) -> None:
    def here(path: str) -> Path:
        return program / Path(path).relative_to(paths.PROGRAM)

    source = f"{host.image.root}{paths.PROGRAM}"
    shutil.copytree(source, program, copy_function=os.link, ignore=shutil.ignore_patterns("bin"))
    host.write(program)
    for folder in (here(kit.SEALED), program / "bin"):
        folder.mkdir()
    _replace(program / "cellwall_guest/protocol/places.py", places)
    _replace(here(kit.RECORD), json.dumps(asdict(told)))
    if python.executable:
        _replace(
            here(sealed.RECORD), json.dumps(asdict(sealed.SealedEnvironment("add PACKAGE to the image", {})))
        )
    if command := told.interpreter:
        pip = [*command, f"{paths.PROGRAM}/start.py", "pip", "pip"]
        for name, each in {"python": command, "python3": command, "pip": pip}.items():
            _replace(program / "bin" / name, script(each), 0o555)
    for top, _, _ in os.walk(program):
        os.chmod(top, 0o755)


def write_kit(
    home: Home, host: OwnPython, root: Root, disk: str, facts: Facts, python: Python, *, shares: bool
) -> Image:
    """`shares` is whether the host's files are shown in the workspace, where work then begins."""
    has_cells = python.whose != NO_PYTHON or python.may_pass
    workspace = paths.WORKSPACE if (has_cells or shares) and not facts.uses_workspace else _ASIDE
    start = root.config.workdir or (workspace if workspace == paths.WORKSPACE else "/")
    start = workspace if shares else os.path.normpath(os.path.join("/", start))
    interpreter = [python.executable] if python.executable else host.command
    told = kit.Kit(
        facts.user,
        variables_of(root.config),
        None if python.whose == NO_PYTHON else interpreter,
        f"This sandbox runs only commands. {python.note}",
        python.site,
        python.prefix,
        None if facts.has_shell else host.shell,
    )
    oci = Oci(
        digest=root.digest,
        disk=disk,
        sealed=host.image.digest,
        agent=[*host.command, "-X", "utf8"],
        user=facts.user.name,
        ids=list(facts.ids),
        workdir=start,
        entrypoint=root.config.entrypoint,
        python=python.whose,
        python_version=python.version,
        python_note=python.note,
        platform=python.platform,
    )
    digest = os.urandom(32).hex()
    described = replace(host.image, env={}, packages=python.packages, size=root.size, uncompiled=0)
    with partial_folder(home) as partial:
        (draft := partial / "image").mkdir()
        places = f"HAS_IMAGE = True\nWORKSPACE = {workspace!a}\nSTART = {start!a}\n"
        _write_program(draft / "root", host, python, told, places)
        if python.supplied:
            packages.link_set(home, python.supplied, draft)
            (draft / packages.set_name(python.supplied)).rename(draft / "root" / Path(kit.SUPPLIED).name)
        fields = {
            name: getattr(described, name) for name in ("python", "env", "packages", "size", "uncompiled")
        }
        write_record(draft / "image.json", FORMAT, fields, durable=False)
        write_record(draft / OCI, FORMAT, asdict(oci), durable=False)
        listed = bill.bill_of(root, facts.components, python.version, python.packages)
        (draft / BILL).write_text(json.dumps(listed, indent=2))
        if python.note != PASSING:
            sync_file_system(partial)
        rename_durably(draft, home.images / digest)
    return open_image(home, digest)
