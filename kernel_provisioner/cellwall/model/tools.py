"""Which of the host's programs a cell may ask for."""

import os
import re
from collections.abc import Iterator

_NAME = re.compile(r"\w[\w.+-]{0,99}", re.ASCII)
# They act on the machine, its desktop or its accounts, so in a sandbox they would only mislead. Libraries try
# many of them in passing.
_NEVER_OFFERED = re.compile(
    r"""su(do)? | doas | pkexec | apt(-.*)? | dpkg.* | rpm | dnf | yum | snap | (system|journal)ctl
      | systemd-.* | docker.* | podman | runsc | u?mount | ip | ifconfig | arp | netstat | ss | dmesg
      | ls(cpu|pci|usb|blk|hw) | lsb_release | nvidia-.* | rocm.* | xdg-.* | gio | open | x-.* | sensible-.*
      | (gnome-)?www-browser | xclip | xsel | wl-.* | conda | (micro)?mamba | cellwall
      | (python|pip|pydoc)[\d.]*(-config)?""",
    re.VERBOSE,
)


def spelled(typed: str) -> str:
    """Raises ValueError."""
    if not _NAME.fullmatch(name := typed.strip()):
        raise ValueError("give a program's name, such as ffmpeg, and no path")
    return name


def is_offered(name: str) -> bool:
    return bool(_NAME.fullmatch(name)) and not _NEVER_OFFERED.fullmatch(name)


def searched_folders() -> Iterator[str]:
    """Of PATH. A Python environment's programs come with its packages, and not as tools."""
    for folder in dict.fromkeys(map(os.path.normpath, os.get_exec_path())):
        marks = (f"{folder}/../{each}" for each in ("pyvenv.cfg", "conda-meta"))
        is_left_out = folder.endswith(("/sbin", "/shims")) or any(map(os.path.exists, marks))
        if folder.startswith("/") and os.path.isdir(folder) and not is_left_out:
            yield folder
