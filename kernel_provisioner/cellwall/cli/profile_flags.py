"""A flag for every key of the profile."""

from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import click

from cellwall.model.profile import Profile

Command = TypeVar("Command", bound=Callable[..., Any])
_PAIRS = {"env": "NAME=VALUE", "mounts": "GUEST_PATH=HOST_FOLDER", "secrets": "NAME=HOST,HOST"}
_REPEATED = (*_PAIRS, "share", "writable", "tools", "preload", "packages", "network")
_HELP = {
    "backend": "gvisor, microvm or ray.",
    "accel": "For a microVM: kvm, or tcg, which is for testing.",
    "cluster": "For ray: the head's host:port.",
    "queue_timeout": "For ray: how long to wait for room, such as 60s.",
    "image": "An OCI image as the root: a reference, oci:FOLDER[:TAG] or docker-archive:FILE.",
    "dockerfile": "A Dockerfile to build the root from.",
    "user": "With an image: root, or another of its users.",
    "python": "The environment to seal, or `project` for the project's own. With an image, image or none.",
    "tools": "A host program to seal too, such as ffmpeg.",
    "preload": "A module to import in the template, or none.",
    "env": "A variable for the guest.",
    "memory": "Such as 16GiB.",
    "cpus": "Such as 2 or 0.5.",
    "disk": "What the guest may write, such as 1GiB.",
    "processes": "Processes and threads.",
    "open_files": "For each process.",
    "files": "Files and folders that the guest may make.",
    "cell_timeout": "Such as 90s, or none.",
    "output_limit": "For each cell, such as 64MiB.",
    "idle_timeout": "Such as 15m, or none.",
    "idle_action": "hibernate or shutdown.",
    "max_lifetime": "Such as 8h, or none.",
    "share": "folder, project, none, or a glob.",
    "project": "The project's folder, if it is not the one that is found.",
    "writable": "A glob, from the project's folder, of files to write back.",
    "ask": "Whether a refusal leaves a request: true or false.",
    "mounts": "A host folder to show read-only.",
    "outputs": "folder, in_place or none.",
    "artifact_limit": "For each file, such as 256MiB.",
    "scripts": "ask, frame or block.",
    "wheelhouse": "A folder of wheels for %pip install.",
    "packages": "A requirement that %pip install may fetch, or any.",
    "network": "A host or host:port to open.",
    "network_limit": "What may pass the gate, such as 16GiB.",
    "secrets": "A variable of the host's, and the hosts that may be sent it.",
    "steps": "How many steps to keep for undo; 0 for none.",
    "reuse": "Answer the unchanged first cells from an earlier run.",
    "pool": "How many warm spares to keep.",
}


def profile_flags(command: Command) -> Command:
    for key in reversed(Profile.model_fields):
        names = dict.fromkeys([f"--{key.replace('_', '-')}", f"--{key}"])
        text = _HELP[key] + (" May be repeated." if key in _REPEATED else "")
        if key == "reuse":
            option = click.option("--reuse/--no-reuse", default=None, help=text)
        else:
            metavar = _PAIRS.get(key, "VALUE")
            option = click.option(*names, key, multiple=key in _REPEATED, metavar=metavar, help=text)
        command = option(command)
    return command


def profile_values(flags: Mapping[str, Any]) -> dict[str, Any]:
    """The flags that were given, in the form that a kernelspec holds."""
    values = {key: value for key, value in flags.items() if value not in (None, ())}
    for key in values.keys() & _PAIRS:
        if bad := [pair for pair in values[key] if "=" not in pair]:
            raise click.BadParameter(f"{bad[0]!r} is not {_PAIRS[key]}.", param_hint=f"--{key}")
        values[key] = dict(pair.split("=", 1) for pair in values[key])
    for key in values.keys() & {"tools", "preload", "packages", "network"}:
        values[key] = ",".join(values[key])
    if "secrets" in values:
        values["secrets"] = {name: {"from_env": name, "hosts": to} for name, to in values["secrets"].items()}
    if "writable" in values:
        values["writable"] = [] if values["writable"] == ("none",) else list(values["writable"])
    if "share" in values:
        is_word = len(values["share"]) == 1 and values["share"][0].lower() in ("folder", "project", "none")
        values["share"] = values["share"][0] if is_word else list(values["share"])
    return values
