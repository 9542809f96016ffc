"""Chooses the Python that runs an image's cells, and gets ipykernel for the image's own."""

import asyncio
import json
import os
import re
import shlex
from contextlib import suppress
from dataclasses import dataclass, replace

from cellwall.imaging.bench import Bench
from cellwall.imaging.kit import Facts, Python
from cellwall.model.errors import SandboxError
from cellwall.model.in_force import IMAGES_OWN, NO_PYTHON
from cellwall.model.requirements import name_of
from cellwall.sandbox import job
from cellwall.sdk.sandbox import AsyncSandbox
from cellwall.sealing.environment import is_usable_ipykernel, why_too_old
from cellwall.services.packages.orders import Order, Target
from cellwall.store.packages import open_package
from cellwall.store.roots import Root
from cellwall_guest.protocol.shapes import checked

OWN = "own"
_PATIENCE = 60
_KNOWN_GLIBCS = (17, 28, *range(31, 41))  # To uv.
_QUESTION = """
import os, sys
print("version %d %d %d" % sys.version_info[:3])
sys.stdout.flush()
import ctypes, json, platform, sqlite3, sysconfig, zlib
from importlib import metadata
ctypes.CDLL(None).syscall
assert sys.implementation.name == "cpython" and not sysconfig.get_config_var("Py_GIL_DISABLED"), "not CPython"
found = [(each.metadata["Name"], each.version) for each in metadata.distributions()]
print(json.dumps({
    "executable": sys.executable, "site": sysconfig.get_path("purelib"), "prefix": sysconfig.get_path("data"),
    "glibc": platform.libc_ver()[1] if "CS_GNU_LIBC_VERSION" in os.confstr_names else "",
    "packages": {name: version for name, version in reversed(found) if name and version},
}))
"""


@dataclass(frozen=True)
class _Answer:
    executable: str
    site: str
    prefix: str
    glibc: str
    packages: dict[str, str]


def _platform(glibc: str) -> str:
    if found := re.match(r"2\.(\d{2})\b", glibc):
        release = max((each for each in _KNOWN_GLIBCS if each <= int(found[1])), default=_KNOWN_GLIBCS[0])
        return f"{os.uname().machine}-manylinux_2_{release}"
    return f"{os.uname().machine}-unknown-linux-musl"


def _ask(bench: Bench, root: Root, disk: str, facts: Facts) -> Python | str:
    """Gives the image's own, or why that will not do. All that it says is hostile."""

    async def ask(sandbox: AsyncSandbox) -> tuple[str, str]:
        command = shlex.join([str(facts.python), "-c", _QUESTION])
        with suppress(SandboxError):
            done = await sandbox.commands.run(command, _PATIENCE, cwd="/")
            return done.stdout, done.stderr
        return "", "it did not answer"

    if facts.python is None:
        return "The image has no Python on its PATH."
    said, errors = bench.in_image(root, disk, facts, ask, is_online=False)
    version = re.search(r"(?m)^version (\d) (\d{1,2}) (\d{1,3})$", said)
    if version and (why := why_too_old(list(map(int, version.groups())))):
        return f"The image has {why}."
    with suppress(ValueError, RecursionError):
        answer: _Answer = checked(json.loads(said.strip().rpartition("\n")[2]), _Answer)
        if version and all(each.startswith("/") for each in (answer.executable, answer.site, answer.prefix)):
            packages = {
                name_of(name): release
                for name, release in answer.packages.items()
                if re.fullmatch(r"[A-Za-z0-9][\w.-]{0,99} \d[\w.+!]{0,49}", f"{name} {release}", re.ASCII)
            }
            python = Python(IMAGES_OWN, "", ".".join(version.groups()), packages)
            python = replace(python, executable=answer.executable, site=answer.site, prefix=answer.prefix)
            return replace(python, platform=_platform(answer.glibc))
    last = "".join(filter(str.isprintable, errors.strip().rpartition("\n")[2]))[:200]
    return f"The image's Python cannot run a kernel ({last})."


def _supplied(bench: Bench, python: Python) -> Python:
    """With what `pip install ipykernel` would add, in the release that the host has."""
    if is_usable_ipykernel(python.packages.get("ipykernel")):
        return python
    bench.progress(f"Fetching ipykernel for the image's Python {python.version}", 0, 0)
    policy, wanted = bench.settings.policy, f"ipykernel=={bench.host.image.packages['ipykernel']}"
    target = Target("", python.version, False, None, policy.rules, policy.storage_quota, python.platform)
    work = {"target": target, "order": Order([wanted, "cloudpickle"], present=python.packages)}
    try:
        keys = asyncio.run(job.run(bench.home, "services.packages.fetcher", work, job.say_nothing))
    except SandboxError as error:
        note = (
            f"ipykernel could not be fetched for the image's Python {python.version}. "
            f"{error.message.removeprefix('Nothing was installed. ')} Install it in the image, "
            "or set `python` to an interpreter of this machine's."
        )
        return Python(NO_PYTHON, note, may_pass=True)
    added = {each.name: each.version for key in keys if (each := open_package(bench.home, key))}
    return replace(python, supplied=keys, packages=python.packages | added)


def choose_python(bench: Bench, root: Root, disk: str, facts: Facts) -> Python:
    chosen = bench.settings.profile.python
    if chosen == NO_PYTHON:
        return Python(NO_PYTHON, "The setting `python` is none.")
    found = _ask(bench, root, disk, facts) if chosen == IMAGES_OWN else "The setting `python` names it."
    if isinstance(found, Python):
        return _supplied(bench, found)
    return Python(OWN, found, ".".join(map(str, bench.host.environment.version)), bench.host.image.packages)
