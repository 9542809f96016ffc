"""The rules that bind all of a user's sandboxes, from `cellwall_config.json`."""

import json
from collections import Counter
from collections.abc import Collection
from pathlib import Path
from typing import Annotated, Any

from jupyter_core import paths as jupyter_paths
from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from cellwall.errors import ErrorCode, SandboxError
from cellwall.profile import Duration, Number, Profile, Size, check, nearest
from cellwall.units import format_duration, format_size

FILE_NAME = "cellwall_config.json"
_SIZES = ("memory", "disk", "output_limit", "artifact_limit")
_TIMES = ("cell_timeout", "idle_timeout", "max_lifetime")
_BOUNDED = (*_SIZES, *_TIMES, "cpus", "processes", "open_files", "files")


def _room_for_records(size: int) -> int:
    if size < 16 << 10:
        raise ValueError(f"it is {format_size(size)}, and the least is 16 KiB")
    return size


class Policy(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    max_sandboxes: Annotated[int, Number, Field(ge=1, le=10_000)] = 20
    storage_quota: Size = 20 << 30
    retention: Duration = 14 * 86400
    audit_quota: Annotated[Size, AfterValidator(_room_for_records)] = 1 << 30
    ceilings: dict[str, Any] = {}

    def bind(self, profile: Profile, chosen: Collection[str]) -> Profile:
        """Lower the profile's defaults to the ceilings, and refuse a `chosen` key that is above one."""
        lowered = {}
        for key, ceiling in self.ceilings.items():
            value = getattr(profile, key)
            if ceiling is None or (value is not None and value <= ceiling):
                continue
            if key in chosen:
                show = format_size if key in _SIZES else format_duration if key in _TIMES else "{:g}".format
                raise SandboxError(
                    ErrorCode.INVALID_ARGUMENT,
                    f"{key} is set to {'none' if value is None else show(value)}, "
                    f"above the ceiling of {show(ceiling)} in {FILE_NAME}.",
                )
            lowered[key] = ceiling
        return profile.model_copy(update=lowered)


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """JSON would keep the last of two, and so drop a rule in silence."""
    if len(value := dict(pairs)) < len(pairs):
        raise ValueError(f"it has the key {Counter(key for key, _ in pairs).most_common(1)[0][0]!r} twice")
    return value


def _usual_slip(error: Exception) -> str:
    if not isinstance(error, json.JSONDecodeError):
        return ""
    before, found = error.doc[: error.pos].rstrip()[-1:], error.doc[error.pos : error.pos + 1]
    if before + found in (",}", ",]"):
        return " JSON allows no comma after the last item."
    if found in ("/", "#"):
        return " JSON allows no comments."
    return ' JSON needs straight double quotes: ".' if found in ("'", "“", "”", "‘") else ""


def read_json(path: Path) -> dict[str, Any]:
    """A JSON object that a person wrote: any Unicode encoding, with or without a byte order mark."""
    try:
        data = path.read_bytes()
        is_blank = not data.strip(b" \t\r\n\xef\xbb\xbf")
        value = {} if is_blank else json.loads(data, object_pairs_hook=_without_repeats)
        if not isinstance(value, dict):
            raise ValueError("it must hold one object, in braces")
    except (OSError, ValueError, RecursionError) as error:
        message = f"{path} cannot be read: {error}.{_usual_slip(error)}"
        raise SandboxError(ErrorCode.INVALID_ARGUMENT, message) from None
    return value


def _read_policy(path: Path) -> dict[str, Any]:
    sections = read_json(path)
    section = sections.pop("Policy", {})
    if sections or not isinstance(section, dict):
        found = f", not under {next(iter(sections))!r}" if sections else ""
        raise SandboxError(
            ErrorCode.INVALID_ARGUMENT, f'In {path}, put settings in "Policy": {{...}}{found}.'
        )
    policy = check(Policy, section, str(path))
    for key in policy.ceilings:
        if key not in _BOUNDED:
            raise SandboxError(
                ErrorCode.INVALID_ARGUMENT, f"In {path}, {key!r} takes no ceiling. {nearest(key, _BOUNDED)}"
            )
    ceilings = check(Profile, policy.ceilings, f"the ceilings of {path}").model_dump(exclude_unset=True)
    return policy.model_dump(exclude_unset=True) | {"ceilings": ceilings}


def load_policy() -> Policy:
    """Merge the files in Jupyter's config folders. They are listed user first, so the system's wins."""
    merged: dict[str, Any] = {"ceilings": {}}
    # JUPYTER_NO_CONFIG empties Jupyter's list, and must not lift the system's rules.
    for folder in [*jupyter_paths.jupyter_config_path(), *jupyter_paths.SYSTEM_CONFIG_PATH]:
        if (path := Path(folder, FILE_NAME)).exists():
            values = _read_policy(path)
            merged |= values | {"ceilings": merged["ceilings"] | values["ceilings"]}
    return Policy(**merged)
