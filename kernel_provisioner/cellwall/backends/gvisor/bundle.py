"""The OCI description of a sandbox.

A restore needs the description that was saved, with only its host paths changed. So each snapshot keeps its
own, and limits are applied from outside or by the agent.
"""

import json
from pathlib import Path
from typing import Any

from cellwall.model.errors import ErrorCode, SandboxError
from cellwall.store.disk import NewerFormatError, read_record, write_record
from cellwall.store.images import Image, Oci
from cellwall.store.templates import ROOTS_DISK, Origin
from cellwall_guest.protocol import kit, paths

Description = dict[str, Any]

_FORMAT = 1
_RECORD = "description.json"  # In a snapshot's folder.
# The agent's, inside gVisor, for mounting and for starting the kernel. The kernel has none.
_MOUNTING = ("DAC_OVERRIDE", "KILL", "MKNOD", "SETGID", "SETUID", "SYS_ADMIN", "SYS_PTRACE")
# Since May 2025 gVisor asks for this, as Linux does, before it maps id 0 into a user namespace.
_MAPPING = ("SETFCAP",)
# An overlay copies files up with the powers of whoever mounted it.
_OWNING = ("CHOWN", "FOWNER", "FSETID")
_ROOT = "dev.gvisor.spec.rootfs"
DISK = "disk"  # A link to an OCI image's, in the sandbox's folder.
_SOCKETS = {"cellwall.stdio": "sockets"}
_OPEN_FILES = 1 << 20


def describe(image: Image, origin: Origin) -> Description:
    """For a sandbox that is to boot."""
    description = _description(image, origin, (*_MOUNTING, *_MAPPING))
    # With no cache of names, gVisor closes a file on the host when the guest does, and the host then knows.
    description["mounts"].append(
        {"destination": paths.TREE, "type": "bind", "options": ["rbind", "rw", "dcache=0"]}
    )
    if image.oci:
        _add_root(description, image.oci, origin)
    # A cluster carries one stream for each sandbox, so there the kernel has no channel of its own.
    if origin.backend == "gvisor":
        description["annotations"] = description.get("annotations", {}) | _SOCKETS
    return description


def _add_root(description: Description, oci: Oci, origin: Origin) -> None:
    """The agent's root is then the image's disk, and the sealed environment is mounted in it."""
    process, told = description["process"], {"disk": origin.machine[ROOTS_DISK], "env": origin.env}
    process["args"] = [*oci.agent, f"{paths.PROGRAM}/start.py", "image", json.dumps(told), *origin.preload]
    process["env"] = ["LC_ALL=C"]
    process["capabilities"]["bounding"].extend(f"CAP_{name}" for name in _OWNING)
    description["mounts"] += [
        {"destination": place, "type": "bind", "options": ["rbind", "ro"]}
        for place in (paths.PROGRAM, kit.SEALED)
    ]
    # Through the working directory, so that it is the same for every restore.
    description["annotations"] = {f"{_ROOT}.source": f"/proc/self/cwd/{DISK}", f"{_ROOT}.type": "erofs"}


def has_sockets(description: Description) -> bool:
    """Whether stdin and stdout are two sockets, for the agent and the kernel. Otherwise they are pipes."""
    return bool(_SOCKETS.items() <= description.get("annotations", {}).items())


def keep(description: Description, snapshot: Path) -> None:
    write_record(snapshot / _RECORD, _FORMAT, {"description": description}, durable=False)


def kept_with(snapshot: Path, image: Image, origin: Origin) -> Description:
    try:
        return dict(read_record(snapshot / _RECORD, _FORMAT)["description"])
    except FileNotFoundError:
        # Snapshots without a record all had this description. A test holds it fixed.
        return _description(image, origin, _MOUNTING)
    except NewerFormatError as error:
        message = f"The snapshot was written by a later release of Cellwall: {error}."
        raise SandboxError(ErrorCode.CHECKPOINT_INCOMPATIBLE, message) from None
    except (ValueError, KeyError, TypeError) as error:
        message = f"The snapshot's {_RECORD} is damaged: {error}."
        raise SandboxError(ErrorCode.CHECKPOINT_CORRUPT, message) from None


def placed(description: Description, image: Image, sealed: Image, inputs: Path, mounts: Path) -> Description:
    """With this sandbox's host paths filled in. Releases of 2026 refuse a root behind a symbolic link."""
    sources = {paths.INPUTS: str(inputs.resolve()), paths.MOUNTS: str(mounts.resolve())}
    sources[paths.TREE] = f"{sources[paths.MOUNTS]}/{paths.LIVE}"
    sources |= {paths.PROGRAM: str(image.root.resolve()), kit.SEALED: str(sealed.root.resolve())}
    return description | {
        "root": description["root"] | {"path": sources[kit.SEALED]},
        "mounts": [
            mount | {"source": sources[mount["destination"]]} if mount["type"] == "bind" else mount
            for mount in description["mounts"]
        ],
    }


def _description(image: Image, origin: Origin, capabilities: tuple[str, ...]) -> Description:
    held = [f"CAP_{name}" for name in capabilities]
    return {
        "ociVersion": "1.0.2",
        "root": {"readonly": True},
        "hostname": paths.HOSTNAME,
        "process": {
            "user": {"uid": 0, "gid": 0},
            "args": [image.python, f"{paths.PROGRAM}/start.py", "gvisor", *origin.preload],
            "env": [f"{name}={value}" for name, value in sorted((image.env | origin.env).items())],
            "cwd": "/",
            "noNewPrivileges": True,
            "capabilities": {"bounding": held, "effective": held, "permitted": held},
            "rlimits": [{"type": "RLIMIT_NOFILE", "hard": _OPEN_FILES, "soft": _OPEN_FILES}],
        },
        "mounts": [
            {"destination": "/proc", "type": "proc", "source": "proc"},
            {"destination": paths.PRIVATE, "type": "tmpfs", "source": "tmpfs"},
            *(
                {"destination": place, "type": "bind", "options": ["rbind", "ro"]}
                for place in (paths.INPUTS, paths.MOUNTS)
            ),
        ],
        "linux": {"namespaces": [{"type": kind} for kind in ("pid", "ipc", "uts", "mount", "network")]},
    }
