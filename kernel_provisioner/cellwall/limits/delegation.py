"""Finding a place in the cgroup v2 tree where this process may make cgroups with controllers.

Only the root cgroup may both hold processes and hand controllers to its children. So the supervisor needs
a cgroup to itself, which it then leaves for a leaf; the sandboxes' cgroups stand beside that leaf:

    cellwall-<pid>-<random>.scope/
        cellwall-supervisor/
        cellwall-<name>-<random>/

A supervisor usually shares its cgroup with Jupyter, so it asks systemd for a scope. systemd removes the
scope, with all that is below it, when its last process ends.
"""

import os
import subprocess
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from cellwall.limits.cgroup import CONTROLLERS, write_control
from cellwall.model.hierarchy import UNIFIED, own_cgroups
from cellwall.store.cgroups import SUPERVISOR_LEAF, make_cgroup, members

_SYSTEMD_SECONDS = 10


class NotDelegated(Exception):
    """No cgroup can be had. `cause` is a clause, and `remedy` an instruction."""

    def __init__(self, cause: str, remedy: str) -> None:
        super().__init__(cause, remedy)
        self.cause = cause
        self.remedy = remedy

    @classmethod
    def by(cls, error: OSError) -> Self:
        return cls(f"a cgroup could not be set up ({error})", "run Jupyter where it may make cgroups")


@dataclass(frozen=True)
class Subtree:
    folder: Path
    from_systemd: bool

    def controllers(self) -> list[str]:
        return (self.folder / "cgroup.subtree_control").read_text().split()


_lock = threading.Lock()
_outcomes: dict[int, Subtree | NotDelegated] = {}


def own_subtree(own: Path, ledger: Path) -> Subtree:
    """The parent for this process's sandboxes. It is sought once, since seeking can move the process."""
    with _lock:
        if os.getpid() not in _outcomes:
            try:
                _outcomes[os.getpid()] = _acquire(own, ledger)
            except NotDelegated as refusal:
                _outcomes[os.getpid()] = refusal
            except OSError as error:
                _outcomes[os.getpid()] = NotDelegated.by(error)
        outcome = _outcomes[os.getpid()]
    if isinstance(outcome, NotDelegated):
        raise NotDelegated(outcome.cause, outcome.remedy)
    return outcome


def _acquire(own: Path, ledger: Path) -> Subtree:
    has_systemd = Path("/run/systemd/system").is_dir()
    # systemd takes an OOM kill inside a unit that it has not delegated as a reason to stop the whole unit.
    if os.access(own, os.W_OK) and (not has_systemd or _is_delegated(own)):
        if not (own / "cgroup.type").exists():
            return _enable_controllers(Subtree(own, from_systemd=False))
        if members(own) == [os.getpid()] and own.name != SUPERVISOR_LEAF:
            _step_into_leaf(own, ledger)
            return _enable_controllers(Subtree(own, from_systemd=False))
    if has_systemd:
        scope = _enter_new_scope()
        _step_into_leaf(scope, ledger)
        return _enable_controllers(Subtree(scope, from_systemd=True))
    if own.name == SUPERVISOR_LEAF and os.access(own.parent, os.W_OK):
        return Subtree(own.parent, from_systemd=False)
    raise NotDelegated(
        "this process has no cgroup of its own and there is no systemd to ask for one",
        "run Jupyter on a host, or in a container, that has systemd",
    )


def _is_delegated(folder: Path) -> bool:
    try:
        return not {"user.delegate", "trusted.delegate"}.isdisjoint(os.listxattr(folder))
    except OSError:
        return False


def _step_into_leaf(folder: Path, ledger: Path) -> None:
    leaf = folder / SUPERVISOR_LEAF
    with suppress(FileExistsError):
        make_cgroup(leaf, ledger)
    # Besides this process there can be only children that another of its threads has just started.
    for pid in dict.fromkeys([os.getpid(), *members(folder)]):
        with suppress(ProcessLookupError):
            write_control(leaf / "cgroup.procs", pid)


def _enable_controllers(subtree: Subtree) -> Subtree:
    # One at a time, because a write that names one missing controller enables none.
    for controller in CONTROLLERS:
        with suppress(OSError):
            write_control(subtree.folder / "cgroup.subtree_control", f"+{controller}")
    return subtree


def _enter_new_scope() -> Path:
    unit = f"cellwall-{os.getpid()}-{os.urandom(4).hex()}.scope"
    is_root = os.geteuid() == 0
    properties = [
        ["Description", "s", "Cellwall kernel"],
        ["PIDs", "au", "1", str(os.getpid())],
        ["Delegate", "b", "true"],
        ["CollectMode", "s", "inactive-or-failed"],
        # The sandbox's own cgroup bounds its tasks. systemd's default for the scope could be lower.
        ["TasksMax", "t", str(2**64 - 1)],
    ]
    command = [
        *("busctl", "--system" if is_root else "--user", "--allow-interactive-authorization=no", "call"),
        *("org.freedesktop.systemd1", "/org/freedesktop/systemd1", "org.freedesktop.systemd1.Manager"),
        *("StartTransientUnit", "ssa(sv)a(sa(sv))", unit, "fail", str(len(properties))),
        *(word for words in properties for word in words),
        "0",
    ]
    remedy = (
        "install and start D-Bus"
        if is_root
        else "install dbus-user-session and run `loginctl enable-linger`, then restart the kernel"
    )
    try:
        answer = subprocess.run(
            command,
            env={"XDG_RUNTIME_DIR": f"/run/user/{os.geteuid()}", **os.environ},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            errors="replace",
            timeout=_SYSTEMD_SECONDS,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        reason = error.strerror if isinstance(error, OSError) else "no answer"
        raise NotDelegated(f"systemd could not be asked for a cgroup (busctl: {reason})", remedy) from error
    if answer.returncode != 0:
        raise NotDelegated(f"systemd gave no cgroup ({' '.join(answer.stderr.split())})", remedy)

    # The answer only says that the move is queued.
    deadline = time.monotonic() + _SYSTEMD_SECONDS
    while time.monotonic() < deadline:
        own = own_cgroups().get(UNIFIED)
        if own is not None and own.name == unit:
            return own
        time.sleep(0.002)
    raise NotDelegated(f"systemd did not move this process into {unit}", remedy)
