"""The rules that bind all of a user's sandboxes, from `cellwall_config.json`."""

import fnmatch
import json
import os
import re
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any

from jupyter_core import paths as jupyter_paths
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field

from cellwall.model.destinations import canonical
from cellwall.model.errors import ErrorCode, SandboxError
from cellwall.model.grants import ENVIRONMENT, FORBIDDABLE, NETWORK, PACKAGE, READ, TOOL, WRITE
from cellwall.model.in_force import PROJECTS_OWN
from cellwall.model.profile import Duration, Number, Profile, Size, check, nearest
from cellwall.model.roots import reference
from cellwall.model.rules import Restrictions, Rule, rules_of
from cellwall.model.units import LEAST_LIKELY_QUOTA, format_duration, format_size, split_quantity

FILE_NAME = "cellwall_config.json"
_SIZES = ("memory", "disk", "output_limit", "artifact_limit", "network_limit")
_TIMES = ("cell_timeout", "idle_timeout", "max_lifetime")
_BOUNDED = (*_SIZES, *_TIMES, "cpus", "processes", "open_files", "files")
_NO_QUOTA = 2**61


@dataclass(frozen=True)
class _Slip:
    """A unit that is easily left out. The value stays valid, since old files must go on working."""

    likely_from: float  # A bare number of this size or more is taken as meant.
    likely_unit: str
    harmless: dict[str, Any] = field(default_factory=dict)  # In force instead, if the value would delete.
    meanwhile: str = ""


_SLIPS = {
    "retention": _Slip(86400, "days", {"retention": None}, " Until then, nothing expires."),
    "storage_quota": _Slip(LEAST_LIKELY_QUOTA, "GiB"),
    "audit_quota": _Slip(
        LEAST_LIKELY_QUOTA, "MiB", {"audit_quota": _NO_QUOTA}, " Until then, the whole log is kept."
    ),
    "artifact_limit": _Slip(16 << 10, "MiB"),
    "max_lifetime": _Slip(600, "hours"),
}


def _room_for_records(size: int) -> int:
    if size < 16 << 10:
        raise ValueError(f"it is {format_size(size)}, and the least is 16 KiB")
    return size


def _rule(typed: object) -> str:
    if not isinstance(typed, str):
        raise ValueError(f"{typed!r} is not text such as 'write' or 'read:/srv/hr'")
    kind, colon, pattern = (each.strip() for each in typed.partition(":"))
    if (kind := kind.lower()) not in FORBIDDABLE:
        raise ValueError(f"{kind!r} is not a kind of grant. {nearest(kind, FORBIDDABLE).rstrip('.')}")
    if colon and (not pattern or kind == "ask"):
        raise ValueError(f"{typed!r} needs either a pattern after its colon, or no colon")
    if pattern and kind in (READ, WRITE):
        if not (pattern := os.path.expanduser(pattern.replace("\\", "/"))).startswith(("/", "*")):
            raise ValueError(f"{typed!r} would match nothing; begin its pattern with /, ~ or *")
        # Subjects are resolved, so the part before any wildcard must be too.
        fixed = re.split(r"/[^/]*[*?\[]|^\*", pattern)[0]
        pattern = (os.path.realpath(fixed) if fixed else "") + pattern[len(fixed) :].rstrip("/")
    elif pattern and kind == PACKAGE:
        pattern = re.sub(r"[-_.]+", "-", pattern).lower()
    elif pattern and kind == NETWORK and ("*" not in pattern or "/" in pattern):
        pattern = canonical(pattern).partition("@")[0]
    elif pattern and kind == "limit":
        pattern = pattern.lower().replace("-", "_")
        if not fnmatch.filter(_BOUNDED, pattern):
            raise ValueError(f"{pattern!r} is not a limit. {nearest(pattern, _BOUNDED).rstrip('.')}")
    return f"{kind}:{pattern}" if pattern else kind


def _rules(value: object) -> list[str]:
    listed = value.split(",") if isinstance(value, str) else [] if value is None else value
    if not isinstance(listed, list):
        raise ValueError("give a list such as ['write', 'read:/srv/hr']")
    return [_rule(each) for each in listed]


def _absolute(value: object) -> object:
    if isinstance(value, str) and not os.path.isabs(value := value.strip()):
        raise ValueError("give a path that begins with /")
    return value


def _syslog(value: object) -> object:
    switch = {"true": "/dev/log", "false": None}
    return switch[word] if (word := str(value).strip().lower()) in switch else _absolute(value)


def _among(choices: Collection[str]) -> BeforeValidator:
    def listed(value: object) -> list[str]:
        typed = value.replace(",", " ").split() if isinstance(value, str) else [] if value is None else value
        if not isinstance(typed, list):
            raise ValueError(f"give a list of some of: {', '.join(choices)}")
        for each in (names := [str(each).strip().lower().replace("-", "_") for each in typed]):
            if each not in choices:
                raise ValueError(f"{each!r} is not known. {nearest(each, choices).rstrip('.')}")
        return names

    return BeforeValidator(listed)


class Policy(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    max_sandboxes: Annotated[int, Number, Field(ge=1, le=10_000)] = 20
    storage_quota: Size = 20 << 30
    retention: Duration = 14 * 86400
    audit_quota: Annotated[Size, AfterValidator(_room_for_records)] = 1 << 30
    ceilings: dict[str, Any] = {}
    forbid: Annotated[list[str], BeforeValidator(_rules)] = []
    allow: Annotated[list[str], BeforeValidator(_rules)] = []
    shared_store: Annotated[str | None, BeforeValidator(_absolute)] = None
    audit_syslog: Annotated[str | None, BeforeValidator(_syslog)] = None
    # What a program on another machine may set and grant, beyond what stays inside its sandbox.
    remote_settings: Annotated[list[str], _among(Profile.model_fields)] = []
    remote_grants: Annotated[list[str], _among([each for each in FORBIDDABLE if each != "ask"])] = []
    # The images that such a program may choose among, by name.
    images: dict[str, Annotated[str, BeforeValidator(reference)]] = {}
    max_image_size: Size = 20 << 30
    max_image_files: Annotated[int, Number, Field(ge=1)] = 1_000_000


class PolicyInForce(Policy):
    """The files merged. A doubtful value that would delete something gives way to one that keeps it."""

    doubts: list[str] = []  # For the user: how each such value reads, and what to write.
    rules: list[Any] = []  # Every file's `forbid` and `allow`, each as a `Rule`.

    def _refuse_forbidden(self, profile: Profile) -> None:
        """A pattern's effect on `share` and `writable` is known only file by file."""
        forbidden = Restrictions(self.rules)
        for_build = (profile.dockerfile or {}).get("network", ())
        for key, rule in (
            ("share", profile.share == "project" and forbidden.why_refused(READ)),
            ("writable", profile.writable and forbidden.why_forbidden(WRITE)),
            ("outputs", profile.outputs == "in_place" and forbidden.why_forbidden(WRITE)),
            ("packages", profile.packages and forbidden.why_refused(PACKAGE, " ".join(profile.packages))),
            ("python", profile.python == PROJECTS_OWN and forbidden.why_refused(ENVIRONMENT)),
            *(("tools", forbidden.why_refused(TOOL, Path(each).name)) for each in profile.tools),
            *(("network", forbidden.why_refused(NETWORK, each)) for each in profile.network),
            *(("dockerfile", forbidden.why_refused(NETWORK, each)) for each in for_build),
            *(("mounts", forbidden.why_not_mounted(folder)) for folder in profile.mounts.values()),
        ):
            if rule:
                message = f"This setting of `{key}` is not allowed: {rule}."
                raise SandboxError(ErrorCode.NOT_ALLOWED, message)

    def bind(self, profile: Profile, chosen: Collection[str]) -> Profile:
        """Lower the profile's defaults to the ceilings, and refuse a `chosen` key that is above one."""
        self._refuse_forbidden(profile)
        lowered: dict[str, Any] = {"ask": False} if "ask" in self.forbid else {}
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


def _doubt(path: str, key: str, typed: object, value: float | None) -> str | None:
    if (slip := _SLIPS.get(key)) is None or value is None:
        return None
    number, unit = split_quantity(typed)
    if key == "retention" and unit.lower() == "m":
        read_as, likely = f"{number} minutes", f'"{float(number) * 30:g} days" for {number} months'
    elif not unit and value < slip.likely_from:
        read_as = f"{number} {'seconds' if key in ('retention', *_TIMES) else 'bytes'}"
        likely = f'"{number} {slip.likely_unit}"'
    else:
        return None
    return (
        f"In {path}, {key}: {json.dumps(typed, ensure_ascii=False)} reads as {read_as}. "
        f'Write {likely}, or "{read_as}" if you mean that.{slip.meanwhile}'
    )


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


def _read_policy(path: Path) -> tuple[dict[str, Any], dict[str, str | None]]:
    """The values that the file sets, and for each of its keys the doubt about it, if any."""
    sections = read_json(path)
    section = sections.pop("Policy", {})
    if sections or not isinstance(section, dict):
        found = f", not under {next(iter(sections))!r}" if sections else ""
        raise SandboxError(
            ErrorCode.INVALID_ARGUMENT, f'In {path}, put settings in "Policy": {{...}}{found}.'
        )
    return checked_policy(section, str(path))


def checked_policy(section: dict[str, Any], path: str) -> tuple[dict[str, Any], dict[str, str | None]]:
    """`path` says where it was written."""
    policy = check(Policy, section, path)
    for key in policy.ceilings:
        if key not in _BOUNDED:
            raise SandboxError(
                ErrorCode.INVALID_ARGUMENT, f"In {path}, {key!r} takes no ceiling. {nearest(key, _BOUNDED)}"
            )
    ceilings = check(Profile, policy.ceilings, f"the ceilings of {path}").model_dump(exclude_unset=True)
    values: dict[str, Any] = policy.model_dump(exclude_unset=True) | {"ceilings": ceilings}
    typed = section | policy.ceilings
    read: dict[str, Any] = values | ceilings
    return values, {key: _doubt(path, key, typed[key], read[key]) for key in typed}


def load_policy() -> PolicyInForce:
    """Merge the files in Jupyter's config folders. They are listed user first, so the system's wins."""
    merged: dict[str, Any] = {"ceilings": {}, "forbid": []}
    rules: list[Rule] = []
    doubts: dict[str, str | None] = {}
    # JUPYTER_NO_CONFIG empties Jupyter's list, and must not lift the system's rules.
    for folder in [*jupyter_paths.jupyter_config_path(), *jupyter_paths.SYSTEM_CONFIG_PATH]:
        if (path := Path(folder, FILE_NAME)).exists():
            values, own_doubts = _read_policy(path)
            doubts |= own_doubts
            who = "you" if path.stat().st_uid == os.getuid() else "this machine's administrator"
            # The system's come first, so that a refusal names the rule which its reader cannot lift.
            rules[:0] = rules_of(values.get("forbid", ()), values.get("allow", ()), f"{who}, in {path}")
            forbid = list(dict.fromkeys([*merged["forbid"], *values.get("forbid", ())]))
            merged |= values | {"ceilings": merged["ceilings"] | values["ceilings"], "forbid": forbid}
    standing = {key: doubt for key, doubt in doubts.items() if doubt}
    for key in standing:
        merged |= _SLIPS[key].harmless
    return PolicyInForce(**merged, rules=rules, doubts=list(standing.values()))
