"""runsc's flags: those that every release has, and those that are used where a binary offers them."""

import re
from collections.abc import Collection

_ALWAYS = (
    # Through the working directory, because runsc puts a socket there and would move it to /tmp if
    # its path were long.
    "--root=/proc/self/cwd/state",
    "--platform=systrap",
    "--network=none",
    "--overlay2=none",
    "--host-uds=none",
    "--ignore-cgroups",
)
_WHERE_OFFERED = {
    # Its advice on the host's tuning would be mixed into a failed start's last words.
    "host-settings": "ignore",
    # The default pins a namespace for later sandboxes under the same --root, and there are none.
    "gofer-network-namespace": "new",
    # A helper program of another release then fails at once, with the reason.
    "sidecar-release-enforcement-policy": "IF_RELEASE_BUILD",
    # Loopback connections are part of a checkpoint, whatever a release's default is.
    "allow-live-tcp-migration": "true",
    # runsc adds options to a mount by the kind of file system behind it, and would then refuse its own
    # additions: a template boots over a plain folder, and is restored over FUSE.
    "restore-spec-validation": "ignore",
}
# gVisor's kernel and its file server otherwise die in silence, and runsc reports only that they have gone.
LAST_WORDS = ("--panic-log=/proc/self/fd/2", "--log=/proc/self/fd/2")


def offered_in(listing: str) -> list[str]:
    """The names in the output of `runsc flags`."""
    return sorted(set(re.findall(r"^\s*--?([A-Za-z][\w-]*)", listing, re.MULTILINE)))


def flags_for(offered: Collection[str]) -> list[str]:
    return [*_ALWAYS, *(f"--{name}={value}" for name, value in _WHERE_OFFERED.items() if name in offered)]
