"""Where this process's own cgroups are in the file system."""

import re
from pathlib import Path, PurePosixPath

# The key for cgroup v2, whose line in /proc/self/cgroup names no controller.
UNIFIED = ""


def own_cgroups() -> dict[str, Path]:
    """This process's cgroup for each v1 controller, and for `UNIFIED`."""
    try:
        membership = Path("/proc/self/cgroup").read_text(errors="surrogateescape")
        mounts = Path("/proc/self/mountinfo").read_text(errors="surrogateescape")
    except OSError:
        return {}
    return locate(membership, mounts)


def locate(membership: str, mountinfo: str) -> dict[str, Path]:
    """Join /proc/PID/cgroup with /proc/PID/mountinfo. A cgroup that no mount shows is left out."""
    paths = {}
    for line in membership.splitlines():
        _, controllers, path = line.split(":", 2)
        # A path that climbs lies outside this cgroup namespace.
        if ".." not in PurePosixPath(path).parts:
            paths.update(dict.fromkeys(controllers.split(","), PurePosixPath(path)))

    folders = {}
    for line in mountinfo.splitlines():
        mount, _, filesystem = line.partition(" - ")
        match filesystem.split(" "):
            case ["cgroup2", *_]:
                mounted = [UNIFIED]
            case ["cgroup", *_, options]:
                mounted = options.split(",")
            case _:
                continue
        # A container's mount often starts at the container's cgroup rather than at the top.
        root, mount_point = map(_unescape, mount.split(" ")[3:5])
        for controller in mounted:
            if controller in paths and paths[controller].is_relative_to(root):
                folders[controller] = Path(mount_point, paths[controller].relative_to(root))
    return folders


def _unescape(field: str) -> str:
    return re.sub(r"\\([0-7]{3})", lambda octal: chr(int(octal[1], 8)), field)
