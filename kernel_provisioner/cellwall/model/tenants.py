"""The tenants of `cellwall serve`, from the file that its owner wrote."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import ConfigDict, Field

from cellwall.model.errors import ErrorCode, SandboxError
from cellwall.model.policy import Policy, PolicyInForce, checked_policy, load_policy, read_json
from cellwall.model.profile import Profile, check
from cellwall.model.rules import rules_of

LEAST_TOKEN = 16


class _Entry(Policy):
    model_config = ConfigDict(extra="forbid", frozen=True, hide_input_in_errors=True)

    token: Any = None
    profile: dict[str, Any] = Field({})


@dataclass(frozen=True)
class Tenant:
    name: str
    token: str = field(repr=False)
    profile: dict[str, Any] = field(default_factory=dict)  # Under what its callers set.
    rules: dict[str, Any] = field(default_factory=dict)

    def policy(self) -> PolicyInForce:
        """Its own keys go over the machine's, but it cannot lift a ceiling or what is forbidden."""
        usual = load_policy()
        ceilings = dict(usual.ceilings)
        for key, own in self.rules.get("ceilings", {}).items():
            ceilings[key] = min((each for each in (own, ceilings.get(key)) if each is not None), default=None)
        forbid = [*usual.forbid, *self.rules.get("forbid", ())]
        rules = rules_of(self.rules.get("forbid", ()), self.rules.get("allow", ()), "the server's operator")
        merged = {"ceilings": ceilings, "forbid": forbid, "rules": [*usual.rules, *rules]}
        return usual.model_copy(update=self.rules | merged)


def _refusal(message: str) -> SandboxError:
    return SandboxError(ErrorCode.INVALID_ARGUMENT, message)


def checked_token(token: object, where: str) -> str:
    if not isinstance(token, str) or not re.fullmatch(f"[!-~]{{{LEAST_TOKEN},}}", token := token.strip()):
        raise _refusal(
            f"In {where}, the token must be {LEAST_TOKEN} or more letters, digits and signs, with no space. "
            "`openssl rand -hex 24` makes one."
        )
    return token


def _tenant(name: str, entry: object, path: Path) -> Tenant:
    where = f"{name!r} of {path}"
    if not re.fullmatch(r"\w[\w.@-]{0,59}", name):
        raise _refusal(f"In {path}, {name!r} cannot name a tenant. Use up to 60 letters, digits and . @ _ -.")
    if not isinstance(entry := {"token": entry} if isinstance(entry, str) else entry, dict):
        raise _refusal(f"In {where}, give a token, or an object that has one.")
    given = check(_Entry, entry, where)
    for key in entry.keys() & {"retention", "shared_store", "audit_syslog"}:
        raise _refusal(f"In {where}, {key} cannot be set. The machine's policy gives one for all.")
    check(Profile, given.profile, f"the profile of {where}")
    rules, doubts = checked_policy({key: entry[key] for key in entry.keys() - {"token", "profile"}}, where)
    for doubt in filter(None, doubts.values()):
        raise _refusal(doubt.partition(" Until then")[0])
    return Tenant(name, checked_token(given.token, where), given.profile, rules)


def read_tenants(path: Path) -> list[Tenant]:
    tenants = [_tenant(name.strip(), entry, path) for name, entry in read_json(path).items()]
    if not tenants:
        raise _refusal(f'{path} names no tenant. Write {{"NAME": {{"token": "…"}}}}.')
    for number, first in enumerate(tenants):
        for second in tenants[number + 1 :]:
            if first.token == second.token or first.name.lower() == second.name.lower():
                raise _refusal(f"In {path}, {first.name!r} and {second.name!r} have one token or one name.")
    return tenants
