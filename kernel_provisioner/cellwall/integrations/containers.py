"""Turns a task's Dockerfile or one-service compose file into settings, and refuses what would be ignored."""

import re
import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from cellwall.model import destinations
from cellwall.model.errors import ErrorCode, SandboxError
from cellwall.model.in_force import NO_PYTHON
from cellwall.sdk import AsyncSandbox

# Each changes nothing that a command could see.
_WITHOUT_EFFECT = (
    "init",
    "tty",
    "stdin_open",
    "stop_grace_period",
    "container_name",
    "pull_policy",
    "expose",
)
_TAKEN = ("image", "build", "command", "entrypoint", "environment", "working_dir", "user", "network_mode")
_LIMITS = ("cpus", "mem_limit", "deploy")
_VARIABLE = re.compile(r"\$(?:(\$)|(\w+)|\{(\w+)(?:(:?)-([^}]*))?\}|\{)")
_STAYS_ALIVE = ["sh", "-c", "sleep infinity"]


@dataclass
class Container:
    settings: dict[str, Any]
    workdir: str | None = None
    command: list[str] | None = None
    entrypoint: list[str] | None = None  # In place of the image's.
    is_offline: bool = False
    env: dict[str, str] = field(default_factory=dict)

    @classmethod
    def of_dockerfile(cls, path: Path, **more: Any) -> "Container":
        """A task's keys and .env files are its own test data."""
        return cls({"dockerfile": {"path": str(path), "credentials": True, **more}})

    async def start(self, options: Mapping[str, Any]) -> AsyncSandbox:
        """`options` go over the task's settings. Their `network` also serves an offline task's build."""
        settings: dict[str, Any] = (
            {"python": NO_PYTHON, "cell_timeout": "none"} | self.settings | dict(options)
        )
        settings["env"] = self.env | dict(options.get("env") or {})
        if isinstance(order := settings.get("dockerfile"), dict):
            settings["dockerfile"] = {"network": destinations.listed(options.get("network"))} | order
        if self.is_offline:
            settings["network"] = []
        sandbox = await AsyncSandbox.create(**settings)
        root = (await sandbox.get_info()).root
        first = (root.entrypoint if root else []) if self.entrypoint is None else self.entrypoint
        if first or self.command:
            line = shlex.join([*first, *(self.command or _STAYS_ALIVE * (self.entrypoint is None))])
            await sandbox.commands.run(line, cwd=self.workdir or ".", background=True)
        return sandbox


def _filled(value: Any, variables: Mapping[str, str]) -> Any:
    """The host's own variables are never used, since a task is not to be given them."""

    def one(found: re.Match[str]) -> str:
        name, colon, usual = found[2] or found[3], found[4], found[5]
        if found[1] or (name in variables and (variables[name] or not colon)):
            return found[1] or variables[name]
        if usual is None:
            raise ValueError(f"{found[0]} has no value, and this machine's variables are not passed on")
        return usual

    if isinstance(value, dict):
        return {key: _filled(each, variables) for key, each in value.items()}
    if isinstance(value, list):
        return [_filled(each, variables) for each in value]
    return _VARIABLE.sub(one, value) if isinstance(value, str) else value


def _only(given: Any, known: tuple[str, ...], where: str) -> dict[str, Any]:
    if not isinstance(given, dict):
        raise ValueError(f"{where or 'it'} must be a mapping")
    if unknown := [str(key) for key in given if key not in known and not str(key).startswith("x-")]:
        raise ValueError(f"{', '.join(where + each for each in unknown)} cannot be given to a sandbox")
    return given


def _pairs(given: Any) -> dict[str, str]:
    if isinstance(given, list):
        given = {name: value if equals else None for name, equals, value in (e.partition("=") for e in given)}
    if lacking := [name for name, value in (given or {}).items() if value is None]:
        raise ValueError(f"{lacking[0]} has no value, and this machine's variables are not passed on")
    return {
        name: str(each).lower() if type(each) is bool else str(each) for name, each in (given or {}).items()
    }


def _words(given: Any) -> list[str] | None:
    return shlex.split(given) if isinstance(given, str) else given and list(map(str, given))


def _size(given: object) -> object:
    """Compose's units are powers of 1024."""
    return re.sub(r"(?i)^([\d.]+)\s*([kmg])b?$", r"\1\2iB", given) if isinstance(given, str) else given


def _container_of(service: dict[str, Any], folder: Path, within: Path | None) -> Container:
    container = Container({"image": service["image"]} if "image" in service else {})
    if "build" in service:
        build = {"context": service["build"]} if isinstance(service["build"], str) else service["build"]
        _only(build, ("context", "dockerfile", "args", "target"), "build.")
        context = (folder / build.get("context", ".")).resolve()
        path = (context / build.get("dockerfile", "Dockerfile")).resolve()
        if within and not (context.is_relative_to(within) and path.is_relative_to(within)):
            raise ValueError("its build lies outside the task's folder")
        more = {"context": str(context), "args": _pairs(build.get("args")), "target": build.get("target")}
        container = Container.of_dockerfile(path, **more)
    elif str(service.get("image")).startswith(("oci:", "docker-archive:")) and within:
        raise ValueError("its image must be a registry's")
    if service.get("network_mode") not in (None, "none", "bridge"):
        raise ValueError(f"network_mode {service['network_mode']!r} cannot be given to a sandbox")
    resources = _only(service.get("deploy", {}), ("resources",), "deploy.").get("resources", {})
    limits = _only(
        _only(resources, ("limits",), "resources.").get("limits", {}), ("cpus", "memory"), "limits."
    )
    wanted = {"user": service.get("user"), "cpus": service.get("cpus", limits.get("cpus"))}
    wanted["memory"] = _size(service.get("mem_limit", limits.get("memory")))
    container.settings |= {key: value for key, value in wanted.items() if value is not None}
    container.env, container.workdir = _pairs(service.get("environment")), service.get("working_dir")
    container.command, container.entrypoint = (
        _words(service.get("command")),
        _words(service.get("entrypoint")),
    )
    container.is_offline = service.get("network_mode") == "none"
    return container


def read_compose(path: Path, variables: Mapping[str, str], within: Path | None = None) -> Container:
    """`within` is the folder of a task that is not trusted."""
    try:
        document = _only(yaml.safe_load(path.read_bytes()), ("version", "name", "services"), "")
        if not isinstance(services := document.get("services"), dict) or len(services) != 1:
            names = ", ".join(map(str, services)) if isinstance(services, dict) else ""
            raise ValueError(f"a sandbox is one service, and it has {names or 'none'}")
        service = _only(next(iter(services.values())), (*_WITHOUT_EFFECT, *_TAKEN, *_LIMITS), "")
        return _container_of(_filled(service, variables), path.parent, within)
    except (OSError, ValueError, TypeError, AttributeError, RecursionError, yaml.YAMLError) as error:
        raise SandboxError(ErrorCode.UNSUPPORTED, f"{path} cannot be used: {error}.") from None
