"""The OCI description of a sandbox.

Newer releases of runsc refuse to restore under a changed description, so only the sources of the two
host mounts vary here. Limits are applied from outside, or by the agent.
"""

from pathlib import Path
from typing import Any

from cellwall.store.images import Image
from cellwall.store.templates import Origin
from cellwall_guest import paths

# The agent's, inside gVisor, for mounting and for starting the kernel. The kernel has none.
_CAPABILITIES = [
    f"CAP_{name}" for name in ("DAC_OVERRIDE", "KILL", "MKNOD", "SETGID", "SETUID", "SYS_ADMIN", "SYS_PTRACE")
]
_OPEN_FILES = 1 << 20


def describe(image: Image, origin: Origin, inputs: Path, mounts: Path) -> dict[str, Any]:
    shared = {paths.INPUTS: inputs, paths.MOUNTS: mounts}
    return {
        "ociVersion": "1.0.2",
        "root": {"path": str(image.root), "readonly": True},
        "hostname": paths.HOSTNAME,
        "process": {
            "user": {"uid": 0, "gid": 0},
            "args": [image.python, f"{paths.PROGRAM}/start.py", "gvisor", *origin.preload],
            "env": [f"{name}={value}" for name, value in sorted((image.env | origin.env).items())],
            "cwd": "/",
            "noNewPrivileges": True,
            "capabilities": dict.fromkeys(("bounding", "effective", "permitted"), _CAPABILITIES),
            "rlimits": [{"type": "RLIMIT_NOFILE", "hard": _OPEN_FILES, "soft": _OPEN_FILES}],
        },
        "mounts": [
            {"destination": "/proc", "type": "proc", "source": "proc"},
            {"destination": paths.PRIVATE, "type": "tmpfs", "source": "tmpfs"},
            *(
                {"destination": place, "type": "bind", "source": str(source), "options": ["rbind", "ro"]}
                for place, source in shared.items()
            ),
        ],
        "linux": {"namespaces": [{"type": kind} for kind in ("pid", "ipc", "uts", "mount", "network")]},
    }
