"""Says why a sandbox would not start or be saved, and how to mend it. Logs are hostile text."""

import json
import math
import os
import re
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from cellwall.backends.gvisor.launcher import NAMESPACE_REFUSED
from cellwall_guest import linux

_NO_ROOM = 4 << 20
_IN_CONTAINER = (
    "In a container, allow it to make user namespaces and to mount /proc. For Docker: --security-opt "
    "seccomp=unconfined --security-opt apparmor=unconfined --security-opt systempaths=unconfined."
)
_TRY_NAMESPACES = """
import sys
sys.path.append(sys.argv[1])
from cellwall_guest.linux import *
try:
    unshare(CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWNET)
    mount("", "/", flags=MS_REC | MS_PRIVATE)
except OSError as error:
    sys.exit(str(error))
"""
# Lines that give a cause although much follows them: a stack of calls, or a page of usage.
_HEADLINE = re.compile(r"^(?:panic: |fatal error: |flag provided but not defined|invalid value ).*", re.M)
_RUNSC_ERROR = re.compile(r'\{"msg":("(?:[^"\\]|\\.)*+"),"level":"error"')


def namespace_problem() -> str | None:
    """Why no runsc at all could work on this machine."""
    command = [sys.executable, "-I", "-S", "-c", _TRY_NAMESPACES, str(Path(linux.__file__).parents[1])]
    tried = subprocess.run(command, capture_output=True, text=True)
    return explain(f"{NAMESPACE_REFUSED}: {tried.stderr}") if tried.returncode else None


def why_not_saved(said: str, room: float = math.inf) -> str:
    """Half a sentence, from the output of `runsc checkpoint`."""
    # With no room at all it panics, and names only a nil pointer.
    if room < _NO_ROOM or re.search("no space left|quota exceeded", said, re.IGNORECASE):
        return "the disk that holds Cellwall's state is full"
    # Releases differ in the last word.
    if re.search("dentries can't be (restored|saved)", said):
        return "a child process, or a mount, has a file open that was deleted or replaced; close it"
    return said.strip().partition("\n")[0].rpartition('": ')[2][:300] or "runsc failed without a word"


def last_words(log: str) -> str:
    """The part of a log that gives the cause."""
    if headline := _HEADLINE.search(log):
        return headline[0][:600]
    # The first of runsc's processes to fail gives the cause. The others then say that it has gone.
    if first_error := _RUNSC_ERROR.search(log):
        with suppress(ValueError):
            log = json.loads(first_error[1])
    # A Go stack follows its message. A Python traceback comes before it, and is indented.
    message = re.split(r"^(?:goroutine \d+ \[|\{\"msg\":)", log, maxsplit=1, flags=re.M)[0].strip() or log
    lines = [line for line in message.splitlines() if line[:1].strip() and not line.startswith("Traceback (")]
    said = "\n".join((lines or message.strip().splitlines())[-4:])
    return said if len(said) <= 700 else f"{said[:300]} … {said[-400:]}"


def explain(log: str, sysctls: Path = Path("/proc/sys")) -> str:
    def setting(name: str) -> str | None:
        with suppress(OSError):
            return (sysctls / name.replace(".", "/")).read_text().strip()
        return None

    said = last_words(log) or "It ended without a word."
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
