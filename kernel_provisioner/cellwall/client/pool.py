"""Warm spares: supervisors that have restored their sandbox and wait to be claimed.

A spare has run nothing and is used once. It ends when its channel closes, so it cannot outlive this
process. If the environment changed while it waited, it starts a new sandbox when it is claimed.
"""

import json
import os
import subprocess
import threading
from collections.abc import Callable, Mapping
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from cellwall.client.handshake import Channel
from cellwall.client.nursery import Forked, nursery
from cellwall.model.secrets import is_source
from cellwall.model.settings import Settings

# The kernel that took a spare has its first cell to run, and should not share the cores with a refill.
_REFILL_DELAY = 1.0
_MAX_SHELVES = 4
# What a supervisor reads from its environment before it is claimed.
_VARIABLES = ("CELLWALL_", "LANG", "LC_", "TZ", "PATH", "HOME", "LD_LIBRARY_PATH", "PIP_", "UV_", "SSL_")

Process: TypeAlias = "subprocess.Popen[bytes] | Forked"


@dataclass(frozen=True)
class Unclaimed:
    channel: Channel
    process: Process


def start_unclaimed(
    settings: Settings,
    env: Mapping[str, str],
    checkpoint: str | None = None,
    *,
    is_kernel: bool = True,
    **options: Any,
) -> Unclaimed:
    """`options` are Popen's, for the supervisor's output."""
    for start in (_forked, _executed):
        with ExitStack() as on_failure:
            channel = on_failure.enter_context(closing(Channel()))
            if (process := start(channel, env, options)) is not None:
                channel.send_settings(settings, checkpoint, is_kernel=is_kernel)
                on_failure.pop_all()
                return Unclaimed(channel, process)
    raise AssertionError("an ordinary start gives a process or raises")


def _forked(channel: Channel, env: Mapping[str, str], options: Mapping[str, Any]) -> "Process | None":
    with open(os.devnull, "wb") as nowhere:
        out, err = (
            {None: usual, subprocess.DEVNULL: nowhere.fileno()}.get(options.get(name), options.get(name))
            for name, usual in (("stdout", 1), ("stderr", 2))
        )
        if isinstance(out, int) and isinstance(err, int) and min(out, err) >= 0:
            return nursery.fork(channel.theirs.fileno(), env, out, err)
    return None


def _executed(channel: Channel, env: Mapping[str, str], options: Mapping[str, Any]) -> "Process | None":
    return subprocess.Popen(
        channel.command,
        cwd="/",
        env=env,
        stdin=subprocess.DEVNULL,
        pass_fds=[channel.theirs.fileno()],
        # Ctrl-C then reaches only the caller.
        start_new_session=True,
        **options,
    )


def dismiss(supervisor: Unclaimed) -> None:
    """For one that will end by itself."""
    supervisor.channel.close()
    threading.Thread(target=supervisor.process.wait, name="cellwall-reaper", daemon=True).start()


@dataclass
class _Shelf:
    key: str
    spares: list[Unclaimed] = field(default_factory=list)


class Pool:
    """Spares are kept by `name`, such as a kernel's. New settings under a name replace the old spares."""

    def __init__(self) -> None:
        self.usual_size = 0  # For a profile that does not set `pool`.
        self._forget()
        # A forked child must neither claim its parent's spares nor keep them alive.
        os.register_at_fork(after_in_child=self._disown)

    def _forget(self) -> None:
        self._shelves: dict[str, _Shelf] = {}
        self._lock = threading.Lock()

    def _disown(self) -> None:
        for shelf in self._shelves.values():
            for spare in shelf.spares:
                spare.channel.close()
        self._forget()

    def _shelf(self, name: str, settings: Settings, env: Mapping[str, str]) -> _Shelf:
        variables = {each: value for each, value in env.items() if each.startswith(_VARIABLES)}
        variables |= {each: env[each] for each in env if is_source(each, settings.profile.secrets)}
        key = json.dumps([settings.to_json(), variables], sort_keys=True)
        if name in self._shelves and self._shelves[name].key != key:
            self._clear(name)
        # Put last, so that the first is always the one that was used longest ago.
        shelf = self._shelves[name] = self._shelves.pop(name, _Shelf(key))
        if len(self._shelves) > _MAX_SHELVES:
            self._clear(next(iter(self._shelves)))
        for dead in [spare for spare in shelf.spares if spare.process.poll() is not None]:
            shelf.spares.remove(dead)
            dead.channel.close()
        return shelf

    def _clear(self, name: str) -> None:
        for spare in self._shelves.pop(name).spares:
            dismiss(spare)

    def size_for(self, settings: Settings) -> int:
        return self.usual_size if settings.profile.pool is None else settings.profile.pool

    def take(self, name: str, settings: Settings, env: Mapping[str, str]) -> Unclaimed | None:
        with self._lock:
            if name not in self._shelves:
                return None
            spares = self._shelf(name, settings, env).spares
            return spares.pop(0) if spares else None

    def fill(
        self,
        name: str,
        settings: Settings,
        start: Callable[[], Unclaimed],
        env: Mapping[str, str],
        delay: float = _REFILL_DELAY,
    ) -> None:
        """Bring the spares up to the profile's `pool`, in the background. `start` makes one."""
        if not self.size_for(settings):
            return
        with self._lock:
            shelf = self._shelf(name, settings, env)

        def top_up() -> None:
            # A start that cannot have a spare goes the ordinary way, and reports its own error.
            with self._lock, suppress(OSError):
                while self._shelves.get(name) is shelf and len(shelf.spares) < self.size_for(settings):
                    shelf.spares.append(start())

        timer = threading.Timer(delay, top_up)
        timer.daemon = True
        timer.start()

    def close(self) -> None:
        with self._lock:
            for name in list(self._shelves):
                self._clear(name)


pool = Pool()
