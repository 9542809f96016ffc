"""Checks what is about to be granted, whether a request asked for it or a person named it."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from cellwall.model import destinations, environments, requirements, tools, variables
from cellwall.model.errors import ErrorCode, SandboxError
from cellwall.model.grants import (
    ALL,
    ENVIRONMENT,
    KINDS,
    LIMIT,
    NETWORK,
    PACKAGE,
    PORT,
    READ,
    TOOL,
    TRUST,
    VARIABLE,
    WRITE,
    Wish,
    is_within,
    shown,
)
from cellwall.model.in_force import FixedPolicy
from cellwall.model.limit_subjects import RAISABLE, parse_subject, subject_of
from cellwall.model.rules import Restrictions
from cellwall.workspace.rules.kinds import why_active
from cellwall.workspace.rules.project import jupyter_ports, why_never_given

if TYPE_CHECKING:
    from cellwall.model.policy import PolicyInForce


def _port(typed: str) -> str:
    if not ((typed := typed.strip()).isascii() and typed.isdigit() and 0 < int(typed[:9]) < 65536):
        raise ValueError("give a number from 1 to 65535")
    return str(int(typed))


_SPELLINGS: dict[str, tuple[str, Callable[[str], str]]] = {
    LIMIT: ("a limit", lambda typed: subject_of(*parse_subject(typed))),
    PACKAGE: ("a list of packages", lambda typed: " ".join(requirements.listed(typed))),
    NETWORK: ("a destination", destinations.canonical),
    VARIABLE: ("a variable", variables.spelled),
    PORT: ("a port", _port),
    TOOL: ("a tool", tools.spelled),
    ENVIRONMENT: ("an environment", environments.spelled),
}


def named_wish(kind: object, subject: object, project: Path, *, may_be_absent: bool = False) -> Wish:
    """A relative path starts at the project."""
    if not isinstance(kind, str) or (kind := kind.strip().lower()) not in KINDS:
        raise SandboxError(
            ErrorCode.INVALID_ARGUMENT, f"{kind!r} is not a kind of grant. Use {', '.join(KINDS)}."
        )
    if not isinstance(subject, str) or not subject.strip() or "\0" in subject:
        raise SandboxError(ErrorCode.INVALID_ARGUMENT, f"A {kind} grant needs its subject, as text.")
    if kind in _SPELLINGS:
        noun, spelled = _SPELLINGS[kind]
        try:
            return Wish(kind, spelled(subject))
        except ValueError as error:
            raise SandboxError(ErrorCode.INVALID_ARGUMENT, f"{subject!r} is not {noun}: {error}.") from None
    strength = ALL if kind == WRITE and subject.startswith(ALL) else ""
    path = os.path.realpath(project / os.path.expanduser(subject := subject.removeprefix(strength)))
    must_exist = (kind == READ and not may_be_absent) or any(sign in subject for sign in "*\\")
    if must_exist and not os.path.lexists(path):
        raise SandboxError(ErrorCode.FILE_NOT_FOUND, f"There is no {shown(path)}. Name a file or a folder.")
    if kind == TRUST and path != str(project):
        raise SandboxError(
            ErrorCode.INVALID_ARGUMENT, f"The project is {shown(str(project))}, not {shown(path)}."
        )
    if strength:
        return Wish(kind, strength + path)
    is_own_file = kind == WRITE and is_within(path, str(project)) and not os.path.isdir(path)
    return Wish(kind, path, is_own_file and why_active(os.path.relpath(path, project)) is not None)


def why_refused(wish: Wish, project: Path, policy: "PolicyInForce | FixedPolicy") -> str | None:
    """Half a sentence."""
    if rule := Restrictions(policy.rules).why_refused(wish.kind, wish.subject):
        return rule
    if wish.kind == TRUST:
        return next(filter(None, (why_refused(each, project, policy) for each in wish.parts)), None)
    if wish.kind == VARIABLE:
        host = variables.split(wish.subject)[1]
        return variables.why_never_given(wish.subject) or (
            why_refused(Wish(NETWORK, host), project, policy) if host else None
        )
    if wish.kind == LIMIT:
        key, value = parse_subject(wish.subject)
        if (ceiling := policy.ceilings.get(key)) is not None and value > ceiling:
            return f"it is above the policy's ceiling of {RAISABLE[key].show(ceiling)}"
        return None
    if wish.kind == ENVIRONMENT:
        return why_refused(Wish(READ, str(project)), project, policy)
    if wish.kind in (PACKAGE, PORT, TOOL):
        return None
    if wish.kind == NETWORK:
        return destinations.why_never_opened(wish.subject, jupyter_ports())
    if wish.kind == WRITE and not is_within(wish.path, str(project)):
        return f"changes are applied only within the project, {shown(str(project))}"
    return None if wish.kind == READ and wish.is_active else why_never_given(wish.path)


def check(wish: Wish, project: Path, policy: "PolicyInForce | FixedPolicy") -> None:
    why = why_refused(wish, project, policy)
    if why is None and wish.kind == VARIABLE and variables.needs_host(wish.subject):
        why = f"it looks like a credential, so name the one host that may be sent it: {wish.subject}@HOST"
    if wish.kind in (READ, WRITE, TRUST) and os.path.realpath(wish.path) != wish.path:
        why = "a link has been put in its path since it was asked for"
    if why is not None:
        raise SandboxError(ErrorCode.NOT_ALLOWED, f"{shown(wish.subject)} cannot be granted: {why}.")
