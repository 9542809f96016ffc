"""A policy's `forbid` and `allow`, held against what is to be granted or set."""

import os
import re
from collections.abc import Iterable
from fnmatch import fnmatchcase
from typing import TypedDict

from cellwall.model import environments
from cellwall.model.grants import ALL, ENVIRONMENT, LIMIT, NETWORK, PACKAGE, READ, VARIABLE, is_within
from cellwall.model.requirements import name_of
from cellwall_guest.protocol import outside

_MOST_NAMED = 8


class Rule(TypedDict):
    kind: str
    patterns: list[str]  # An empty one stands for the whole kind.
    is_only: bool  # Whether it forbids what does not match, as `allow` does.
    source: str  # Whose it is, for people.


def rules_of(forbid: Iterable[str], allow: Iterable[str] = (), source: str = "") -> list[Rule]:
    """Those of one file. Each file's `allow` binds by itself, so that none can widen another's."""
    allowed: dict[str, list[str]] = {}
    for kind, _, pattern in (each.partition(":") for each in allow):
        allowed.setdefault(kind, []).append(pattern)
    if PACKAGE in allowed:  # A project's environment could bring any package.
        allowed.setdefault(ENVIRONMENT, [])
    forbidden = (each.partition(":") for each in forbid)
    return [
        *(Rule(kind=kind, patterns=[each], is_only=False, source=source) for kind, _, each in forbidden),
        *(Rule(kind=kind, patterns=each, is_only=True, source=source) for kind, each in allowed.items()),
    ]


class Restrictions:
    """A pattern that matches a folder also matches all that is in it. Answers are half a sentence."""

    def __init__(self, rules: Iterable[Rule]) -> None:
        rules = list(rules)
        self._forbid = [each for each in rules if not each["is_only"]]
        self._allow = [each for each in rules if each["is_only"] and "" not in each["patterns"]]

    def why_forbidden(self, kind: str, subject: str = "") -> str | None:
        """By `forbid` alone, which also binds what a grant brings with it, such as a package's dependencies.

        Without a subject, only a rule against the whole kind counts.
        """
        names = [name for part in _parts_of(kind, subject) for name in part]
        if kind == NETWORK and (address := outside.pinned_address(subject)):
            names += _parts_of(kind, outside.join(address, outside.split(subject.partition("@")[0])[1]))[0]
        for rule in self._forbid:
            if rule["kind"] == kind and (rule["patterns"] == [""] or _match(names, rule)):
                return _said(rule)
        return None

    def why_refused(self, kind: str, subject: str = "") -> str | None:
        """For what is to be granted or set. Without a subject, it could be anything of its kind."""
        parts = _parts_of(kind, subject) or [[]]
        unmet = (
            rule
            for rule in self._allow
            if rule["kind"] == kind and not all(_match(names, rule) for names in parts)
        )
        return self.why_forbidden(kind, subject) or next(map(_said, unmet), None)

    def withholds(self, path: str) -> bool:
        """Whether a pattern keeps this path out, even of a folder that is shared."""
        return any(
            rule["kind"] == READ and rule["patterns"] != [""] and _match([path], rule)
            for rule in self._forbid
        )

    def why_not_mounted(self, folder: str) -> str | None:
        """A mount shows all that the folder could ever hold."""
        for rule in self._forbid:
            fixed = re.split(r"[*?\[]", pattern := rule["patterns"][0])[0]
            is_open_ended = fixed != pattern and f"{folder}/".startswith(fixed)
            if rule["kind"] == READ and (is_open_ended or is_within(fixed, folder)):
                return _said(rule)
        return self.why_refused(READ, folder)


def _said(rule: Rule) -> str:
    written = [repr(f"{rule['kind']}:{each}" if each else rule["kind"]) for each in rule["patterns"]]
    listed = ", ".join(written[:_MOST_NAMED]) + ", …" * (len(written) > _MOST_NAMED)
    does = f"forbids {listed}" if not rule["is_only"] else f"allows only {listed}"
    does = does if written else f"allows only some packages, and so no {rule['kind']}"
    return f"the policy {does}" + (f" (set by {rule['source']})" if rule["source"] else "")


def _parts_of(kind: str, subject: str) -> list[list[str]]:
    """For each thing that a subject stands for, the names that a pattern is held against."""
    if not subject:
        return []
    if kind == NETWORK:
        host, port = outside.split(subject.partition("@")[0])
        ports = [port] if port else outside.WEB_PORTS
        return [[outside.join(host, 0), outside.join(host, each)] for each in ports]
    if kind == PACKAGE:
        return [[name_of(each)] for each in subject.split()]
    if kind == ENVIRONMENT:
        return [[os.path.basename(environments.split(subject)[0])]]
    if kind == VARIABLE:
        return [[subject.partition("@")[0]]]
    return [[subject.partition("=")[0] if kind == LIMIT else subject.removeprefix(ALL)]]


def _match(names: Iterable[str], rule: Rule) -> bool:
    return any(
        name == pattern or fnmatchcase(name, pattern) or fnmatchcase(name, f"{pattern}/*")
        for name in map(str.lower, names)
        for pattern in map(str.lower, rule["patterns"])
    )
