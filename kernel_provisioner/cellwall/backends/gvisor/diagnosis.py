"""Says why this machine would not start a sandbox, and how to mend it."""

import os
import sys
from contextlib import suppress
from pathlib import Path

from cellwall.backends.gvisor.launcher import NAMESPACE_REFUSED

_IN_CONTAINER = (
    "In a container, allow it to make user namespaces and to mount /proc. For Docker: --security-opt "
    "seccomp=unconfined --security-opt apparmor=unconfined --security-opt systempaths=unconfined."
)


def explain(log: str, sysctls: Path = Path("/proc/sys")) -> str:
    def setting(name: str) -> str | None:
        with suppress(OSError):
            return (sysctls / name.replace(".", "/")).read_text().strip()
        return None

    said = "\n".join(log.strip().splitlines()[-4:])[-600:] or "It ended without a word."
    if NAMESPACE_REFUSED not in log:
        refused = "operation not permitted" in log.lower() and "Traceback" not in log
        return f"{said}\n{_IN_CONTAINER}" if refused else said
    for name, value in (("user.max_user_namespaces", "15000"), ("kernel.unprivileged_userns_clone", "1")):
        if setting(name) == "0":
            return (
                "User namespaces are turned off on this machine, and a sandbox needs one. Turn them on with "
                f"`sudo sysctl -w {name}={value}`, and put that setting in /etc/sysctl.d to keep it."
            )
    if setting("kernel.apparmor_restrict_unprivileged_userns") == "1":
        profile = f'profile cellwall "{os.path.realpath(sys.executable)}" flags=(unconfined) {{ userns, }}'
        return (
            "Ubuntu's AppArmor rule keeps this Python from using a user namespace, and a sandbox needs one. "
            f"Put these two lines in /etc/apparmor.d/cellwall:\n  abi <abi/4.0>,\n  {profile}\n"
            "and run `sudo apparmor_parser -r /etc/apparmor.d/cellwall`. Or lift the rule for all programs "
            "with `sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0`."
        )
    return f"This machine refused a user namespace, and a sandbox needs one ({said}). {_IN_CONTAINER}"
