"""The profile: every setting of a sandbox, checked in one place."""

import difflib
import os
import re
import sys
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar, cast

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    ValidationInfo,
)

from cellwall.model import destinations, requirements, roots
from cellwall.model import secrets as secret_settings
from cellwall.model.errors import ErrorCode, SandboxError
from cellwall.model.in_force import IMAGES_OWN, NO_PYTHON, PROJECTS_OWN
from cellwall.model.locations import is_home_or_above, state_folder
from cellwall.model.units import format_size, parse_duration, parse_size
from cellwall_guest.protocol import paths

Model = TypeVar("Model", bound=BaseModel)


def _is_none(value: object) -> bool:
    return value is None or (isinstance(value, str) and value.strip().lower() in ("none", "off", "never"))


def _size_from(least: int) -> Callable[[object], int]:
    def parse(value: object) -> int:
        if (size := parse_size(value)) < least:
            raise ValueError(f"{value!r} is {format_size(size)}, and the least is {format_size(least)}")
        return size

    return parse


def _word(value: object) -> object:
    return value.strip().lower() if isinstance(value, str) else value


def _number(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError(f"{value!r} is not a number")
    return value


def _names(value: object) -> object:
    if _is_none(value):
        return []
    return [name.strip() for name in value.split(",") if name.strip()] if isinstance(value, str) else value


def _modules(names: list[str] | None) -> list[str] | None:
    for name in names or ():
        if not all(part.isidentifier() for part in name.split(".")):
            raise ValueError(f"{name!r} is not the name of a module")
    return names


def _share(value: object) -> object:
    if _is_none(value) or _word(value) in ("folder", "project"):
        return "none" if _is_none(value) else _word(value)
    if not isinstance(value, list | tuple) or not all(isinstance(glob, str) and glob for glob in value):
        raise ValueError(f"{value!r} is not 'folder', 'project', 'none' or a list of globs such as ['*.csv']")
    for glob in value:
        if ".." in glob.split("/"):
            raise ValueError(f"{glob!r} leads out of the notebook's folder; use `mounts` for other folders")
    return list(value)


def _writable(value: object) -> object:
    globs = _names(value)
    if not isinstance(globs, list | tuple) or not all(isinstance(glob, str) and glob for glob in globs):
        raise ValueError(f"{value!r} is not a list of globs such as ['models/**', 'data/processed/**']")
    for glob in globs:
        if ".." in re.split(r"[/\\:]", glob):
            raise ValueError(f"{glob!r} has '..'; these globs start at the project's folder")
    return list(globs)


def _project(value: object) -> str:
    if is_home_or_above(Path(folder := _host_folder(value))):
        raise ValueError(f"{folder} is a home folder or lies above one; choose a narrower folder")
    return folder


def _has_root(known: ValidationInfo) -> bool:
    """A setting that was refused is missing here, and its error is enough."""
    return any(known.data.get(key, True) for key in ("image", "dockerfile"))


def _root(parse: Callable[[object], object]) -> BeforeValidator:
    def checked(value: object, known: ValidationInfo) -> object:
        if _is_none(value):
            return None
        if known.data.get("backend") == "microvm":
            raise ValueError("the microvm backend cannot run an OCI image; use gvisor or ray")
        if known.data.get("image"):
            raise ValueError("`image` is set too; a Dockerfile names its own, with FROM")
        return parse(value)

    return BeforeValidator(checked)


def _user(value: object, known: ValidationInfo) -> str | None:
    if value is None or (not _has_root(known) and value == paths.USER):
        return None
    if isinstance(value, bool) or not re.fullmatch(r"[\w.$@-]+(:[\w.$@-]+)?", str(value).strip()):
        raise ValueError(f"{value!r} is not a user such as 'root', 'app' or '1000:1000'")
    if not _has_root(known):
        raise ValueError(f"only a sandbox with an `image` or a `dockerfile` has any user but {paths.USER!r}")
    return str(value).strip()


def _tools(value: object, known: ValidationInfo) -> object:
    if (names := _names(value)) and (known.data.get("image") or known.data.get("dockerfile")):
        raise ValueError("this machine's programs would not fit the image; install them in that")
    return names


def _python(value: object, known: ValidationInfo) -> str:
    has_root = _has_root(known)
    if value is None:
        return IMAGES_OWN if has_root else sys.executable
    if (word := _word(value)) in (PROJECTS_OWN, IMAGES_OWN, NO_PYTHON):
        if has_root == (word == PROJECTS_OWN):
            raise ValueError(f"{word!r} is for a sandbox with{'out' if has_root else ''} an `image`")
        return str(word)
    path = Path(str(value)).expanduser().absolute()
    path = path / "bin" / "python" if path.is_dir() else path
    if not os.access(path, os.X_OK):
        raise ValueError(f"{path} is not a program; give a Python interpreter or its environment's folder")
    return str(path)


def _variables(value: object) -> object:
    if _is_none(value):
        return {}
    if not isinstance(value, Mapping):
        raise ValueError("give a mapping of names to values")
    for name, text in value.items():
        if not re.fullmatch(r"[^=\0]+", str(name)):
            raise ValueError(f"{name!r} cannot name a variable")
        if not isinstance(text, str | int | float) or "\0" in str(text):
            raise ValueError(f"the value of {name} is not text")
    return {name: str(text) for name, text in value.items()}


def _host_folder(value: object) -> str:
    from jupyter_core.paths import jupyter_runtime_dir

    folder = Path(str(value)).expanduser().resolve()
    if not folder.is_dir():
        raise ValueError(f"{folder} is not a folder")
    state = state_folder().resolve()
    if folder.is_relative_to(state) or state.is_relative_to(folder):
        raise ValueError(f"{folder} overlaps Cellwall's own state in {state}; choose a narrower folder")
    if Path(jupyter_runtime_dir()).resolve().is_relative_to(folder):
        raise ValueError(f"{folder} holds Jupyter's keys; choose a narrower folder")
    return str(folder)


def _mounts(value: object) -> object:
    if _is_none(value):
        return {}
    if not isinstance(value, Mapping):
        raise ValueError('give a mapping of guest paths to host folders, such as {"/data": "~/data"}')
    mounts: dict[str, str] = {}
    for place, folder in value.items():
        target = Path(os.path.normpath(os.path.join(paths.WORKSPACE, place)))
        if not target.is_relative_to(paths.WORKSPACE) or target == Path(paths.WORKSPACE):
            taken = (*paths.RESERVED, "/bin", "/etc", "/lib", "/opt", "/usr")
            if len(target.parts) < 2 or target.parts[1] in {Path(each).parts[1] for each in taken}:
                raise ValueError(f"{place} lies in a folder of the sandbox's own; choose one such as /data")
        if any(target.is_relative_to(other) or Path(other).is_relative_to(target) for other in mounts):
            raise ValueError(f"{place} overlaps another mount")
        mounts[str(target)] = _host_folder(folder)
    return mounts


def _packages(value: object) -> list[str]:
    if _is_none(value) or value in ("", [], False):
        return []
    listed = requirements.listed(value)
    return [requirements.ANY] if requirements.ANY in listed else listed


def _secrets(value: object, known: ValidationInfo) -> object:
    checked = {} if _is_none(value) else secret_settings.checked(value)
    has_aws = any(each.get("kind") == secret_settings.AWS for each in checked.values())
    keys_of_aws = ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"] * has_aws
    if both := sorted({*checked, *keys_of_aws} & known.data.get("env", {}).keys()):
        raise ValueError(f"{both[0]} is in `env` too, which would put its value in the sandbox")
    return checked


def _cluster(value: object, known: ValidationInfo) -> str | None:
    if _is_none(value):
        if known.data.get("backend") == "ray":
            raise ValueError("the ray backend needs the address of the cluster's head, such as 'head:6379'")
        return None
    found = re.fullmatch(r"([\w.-]+|\[[0-9a-fA-F:.]+\]):([0-9]{1,5})", str(value).strip())
    if found is None or not 0 < int(found[2]) < 65536:
        raise ValueError(f"{value!r} is not host:port, as `ray start --address` takes it")
    return found[0]


def _count(value: object) -> object:
    """None leaves it to the host program, so the word for none must mean 0."""
    return 0 if isinstance(value, str) and _is_none(value) else value


def _optional(parse: Callable[[object], object]) -> BeforeValidator:
    return BeforeValidator(lambda value: None if _is_none(value) else parse(value))


Word = BeforeValidator(_word)
Number = BeforeValidator(_number)
Size = Annotated[int, BeforeValidator(parse_size)]
Duration = Annotated[float | None, _optional(parse_duration)]


class Profile(BaseModel):
    """Every value is plain JSON, so that a supervisor can take a checked profile without pydantic."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    backend: Annotated[Literal["gvisor", "microvm", "ray"], Word] = "gvisor"
    accel: Annotated[Literal["kvm", "tcg"], Word] = "kvm"
    cluster: Annotated[str | None, BeforeValidator(_cluster)] = Field(None, validate_default=True)
    queue_timeout: Annotated[float, BeforeValidator(parse_duration), Field(ge=5)] = 60
    image: Annotated[str | None, _root(roots.reference)] = None
    dockerfile: Annotated[dict[str, Any] | None, _root(roots.build_order)] = None
    user: Annotated[str | None, BeforeValidator(_user)] = None
    python: Annotated[str, BeforeValidator(_python)] = Field(cast(str, None), validate_default=True)
    tools: Annotated[list[str], BeforeValidator(_tools)] = []
    preload: Annotated[
        list[str] | None,
        BeforeValidator(lambda value: None if value is None else _names(value)),
        AfterValidator(_modules),
    ] = None
    env: Annotated[dict[str, str], BeforeValidator(_variables)] = Field({}, repr=False)
    memory: Annotated[int, BeforeValidator(_size_from(256 << 20))] = 4 << 30
    cpus: Annotated[float, Number, Field(ge=0.1, le=1024)] = 2
    disk: Annotated[int, BeforeValidator(_size_from(1 << 20))] = 1 << 30
    processes: Annotated[int, Number, Field(ge=32, le=32768)] = 512
    open_files: Annotated[int, Number, Field(ge=128, le=1 << 20)] = 4096
    files: Annotated[int, Number, Field(ge=100)] = 100_000
    cell_timeout: Duration = None
    output_limit: Annotated[int, BeforeValidator(_size_from(1 << 10)), Field(le=1 << 30)] = 64 << 20
    idle_timeout: Duration = 15 * 60
    idle_action: Annotated[Literal["hibernate", "shutdown"], Word] = "hibernate"
    max_lifetime: Duration = None
    share: Annotated[Literal["folder", "project", "none"] | list[str], BeforeValidator(_share)] = "folder"
    project: Annotated[str | None, _optional(_project)] = None
    writable: Annotated[list[str], BeforeValidator(_writable)] = []
    ask: bool = True
    mounts: Annotated[dict[str, str], BeforeValidator(_mounts)] = {}
    outputs: Annotated[
        Literal["folder", "in_place", "none"],
        BeforeValidator(lambda value: "none" if _is_none(value) else _word(value)),
    ] = "folder"
    artifact_limit: Size = 256 << 20
    scripts: Annotated[Literal["ask", "frame", "block"], Word] = "ask"
    wheelhouse: Annotated[str | None, _optional(_host_folder)] = None
    packages: Annotated[list[str], BeforeValidator(_packages)] = []
    network: Annotated[list[str], BeforeValidator(destinations.listed)] = []
    network_limit: Size = 16 << 30
    secrets: Annotated[dict[str, dict[str, Any]], BeforeValidator(_secrets)] = Field({}, repr=False)
    steps: Annotated[Annotated[int, Number, Field(ge=0, le=1000)] | None, BeforeValidator(_count)] = None
    reuse: bool = False
    pool: Annotated[int, Number, Field(ge=0, le=64)] | None = None  # None leaves it to the host program.


def nearest(word: str, choices: Iterable[str]) -> str:
    """A sentence that suggests the closest choice, or lists them all."""
    choices = list(choices)
    if close := difflib.get_close_matches(word.lower(), choices, n=1, cutoff=0.5):
        return f"Did you mean {close[0]!r}?"
    return f"The choices are: {', '.join(choices)}."


def check(model: type[Model], values: Mapping[str, Any], where: str) -> Model:
    """Validate settings. The error names every bad key, and `where` it was set."""
    try:
        return model.model_validate(dict(values))
    except ValidationError as error:
        problems = []
        for problem in error.errors():
            key = str(problem["loc"][0])
            if problem["type"] == "extra_forbidden":
                problems.append(f"{key!r} is not a setting. {nearest(key, model.model_fields)}")
            elif problem["type"] == "literal_error":
                hint = nearest(str(problem["input"]), re.findall(r"'(\w+)'", problem["msg"]))
                problems.append(f"{key}: {problem['input']!r} is not allowed. {hint}")
            elif problem["type"] == "value_error":
                problems.append(f"{key}: {problem['ctx']['error']}.")
            else:
                problems.append(f"{key}: {problem['input']!r} is not allowed. {problem['msg']}.")
        raise SandboxError(ErrorCode.INVALID_ARGUMENT, f"In {where}, " + " ".join(problems)) from None
