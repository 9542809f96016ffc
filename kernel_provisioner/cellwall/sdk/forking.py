"""What a fork is started with."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from cellwall.model.secrets import has_source
from cellwall.model.settings import Settings
from cellwall.sdk.launch import DEFAULTS, Plan
from cellwall.store.home import Home

if TYPE_CHECKING:
    from cellwall.model.policy import PolicyInForce


def private_settings(settings: Settings) -> dict[str, Any]:
    """Those whose values a supervisor does not tell."""
    return {"env": settings.profile.env, "secrets": settings.profile.secrets}


def plan_of_fork(
    info: Mapping[str, Any], private: Mapping[str, Any], home: Home, policy: "PolicyInForce | None" = None
) -> Plan:
    """`info` is the parent's. The plan lacks only its checkpoint."""
    known = {name: each for name, each in info["profile"].get("secrets", {}).items() if has_source(each)}
    profile = info["profile"] | {"env": {}, "secrets": known} | dict(private)
    if info["is_kernel"]:
        # A notebook's kernel has a person to stop it, and its fork has none.
        profile |= {key: DEFAULTS[key] for key in ("cell_timeout", "max_lifetime") if not profile[key]}
    where = "the settings of the sandbox to fork"
    return Plan(
        Settings.check({}, where, profile, from_program=True, policy=policy),
        info["folder"],
        family=info["owner_key"],
        grants_from=info["id"],
        metadata=info.get("metadata", {}),
        is_remote=info.get("is_remote", False),
        home=home,
    )
