"""A checked profile and policy, in the form that travels to a supervisor.

pydantic would add a third to a sleeping supervisor's memory, so checking happens in the process that
starts it. Run as a program, this module checks a kernelspec for a supervisor that a client started
without the provisioner.
"""

import json
import sys
from collections.abc import Mapping
from dataclasses import dataclass, fields
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from cellwall.model.errors import ErrorCode, SandboxError
from cellwall.model.in_force import FixedPolicy, FixedProfile, Limits
from cellwall.model.machine import kernel_defaults
from cellwall.model.secrets import without_values

if TYPE_CHECKING:
    from cellwall.model.policy import PolicyInForce


def require_linux() -> None:
    if not sys.platform.startswith("linux"):
        raise SandboxError(
            ErrorCode.BACKEND_UNAVAILABLE,
            "Cellwall needs Linux, because gVisor does. On Windows, run Jupyter and Cellwall in WSL 2. "
            "On macOS, run them in a Linux virtual machine, such as Lima, or on a Linux server.",
        )


@dataclass(frozen=True)
class Settings:
    profile: FixedProfile
    limits: Limits
    policy: FixedPolicy
    sets_disk: bool  # Whether `disk` was chosen. If not, a Jupyter kernel's files may use the free room.
    kit: str | None = None  # The stored image for the profile's OCI root, where that is settled already.

    @classmethod
    def check(
        cls,
        values: Mapping[str, Any],
        where: str = "the profile",
        defaults: Mapping[str, Any] = {},
        *,
        from_program: bool = False,
        policy: "PolicyInForce | None" = None,
    ) -> Self:
        """A ceiling lowers one of `defaults`, as it does the profile's own, and refuses one of `values`."""
        require_linux()
        from cellwall.model.policy import load_policy
        from cellwall.model.profile import Profile, check

        policy = policy or load_policy()
        profile = check(Profile, {**defaults, **values}, where)
        for name, secret in () if from_program else profile.secrets.items():
            if "value" in secret:
                message = (
                    f"In {where}, the secret {name} needs from_env or from_file. Only the SDK takes a value."
                )
                raise SandboxError(ErrorCode.INVALID_ARGUMENT, message)
        bound, sets_disk = vars(policy.bind(profile, values)), "disk" in profile.model_fields_set
        return cls.from_json({"profile": bound, "policy": vars(policy), "sets_disk": sets_disk})

    @classmethod
    def for_a_kernel(cls, values: Mapping[str, Any], where: str = "the profile") -> Self:
        """Its limits default to what fits this machine."""
        require_linux()
        return cls.check(values, where, kernel_defaults(values))

    def values(self) -> dict[str, Any]:
        """Of the profile and the limits together, as a user would set them."""
        return vars(self.profile) | vars(self.limits)

    def public_profile(self) -> dict[str, Any]:
        """`env` is given by name only, since its values may be secrets."""
        profile = self.profile
        return self.values() | {"env": sorted(profile.env), "secrets": without_values(profile.secrets)}

    def to_json(self) -> dict[str, Any]:
        rest = {"sets_disk": self.sets_disk, "kit": self.kit}
        return {"profile": self.values(), "policy": dict(vars(self.policy)), **rest}

    @classmethod
    def from_json(cls, value: Mapping[str, Any]) -> Self:
        fixed = dict(value["profile"])
        limits = Limits(**{each.name: fixed.pop(each.name) for each in fields(Limits)})
        policy = FixedPolicy(**value["policy"])
        return cls(FixedProfile(**fixed), limits, policy, value["sets_disk"], value.get("kit"))


def kernelspec_settings(folder: Path) -> Settings:
    from cellwall.model.jupyter_config import configured_profile
    from cellwall.model.policy import read_json

    path = folder / "kernel.json"
    # A client that does not fill in {resource_dir} leaves no kernelspec to read.
    values = read_json(path) if folder.is_dir() else {}
    for key in ("metadata", "kernel_provisioner", "config"):
        if not isinstance(values := values.get(key, {}), dict):
            raise SandboxError(ErrorCode.INVALID_ARGUMENT, f"In {path}, {key} must be an object, in braces.")
    configured = configured_profile()
    return Settings.for_a_kernel(
        configured | values, str(path) + (" or Jupyter's config files" if configured else "")
    )


if __name__ == "__main__":
    try:
        print(json.dumps(kernelspec_settings(Path(sys.argv[1])).to_json()))
    except SandboxError as error:
        print(json.dumps({"error": error.to_json()}))
