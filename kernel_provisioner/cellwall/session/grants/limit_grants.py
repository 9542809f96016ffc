"""Puts limit grants in force, and into the running sandbox where its backend can."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import asdict, replace

from cellwall.backends.protocol import Elastic
from cellwall.model.grants import LIMIT, Wish
from cellwall.model.in_force import Limits
from cellwall.model.limit_subjects import RAISABLE, parse_subject, subject_of
from cellwall.model.machine import usable_memory
from cellwall.model.settings import Settings
from cellwall.sandbox.guest import Guest
from cellwall.sandbox.starter import Starter

_AT_NEXT_START = (
    "This backend cannot change it in a running sandbox, so it applies from the next start of the "
    "interpreter. A restart keeps the files, and not the variables."
)
_WITH_NEW_ROOT = (
    "An image's disk cannot grow while it runs, so this applies from the next start of the interpreter. "
    "A restart keeps the shared files, and neither the variables nor what was written in the image."
)


class LimitGrants:
    def __init__(self, starter: Starter, settings: Settings) -> None:
        self._starter = starter
        self._profile = settings.profile
        self._limits = settings.limits
        self._ceilings = settings.policy.ceilings
        self._own = asdict(settings.limits)

    def apply(self, subjects: Iterable[str]) -> None:
        values = dict(self._own)
        for key, value in map(parse_subject, subjects):
            values[key] = values[key] and max(values[key], value)  # None is no limit.
        if values != asdict(self._limits):
            self._limits.change_to(Limits(**values))
            self._starter.note_new_limits()

    def adjust(self, guest: Guest | None) -> None:
        """Memory that is in use is never taken away, so a lower limit waits until the sandbox fits in it."""
        memory = self._limits.memory
        if (
            guest is None
            or guest.launch.allowance.memory == memory
            or not isinstance(guest.instance, Elastic)
        ):
            return
        if guest.instance.memory_used() < memory * 0.9 or memory > guest.launch.allowance.memory:
            with suppress(OSError):
                guest.instance.set_memory(memory)
                guest.launch = replace(guest.launch, allowance=replace(guest.launch.allowance, memory=memory))

    def wish_for(self, key: str, wanted: float | None = None) -> Wish | None:
        """Twice as much, as far as the policy and the machine go. None if that is no more."""
        if (now := getattr(self._limits, key)) is None:
            return None
        most = min(RAISABLE[key].most, self._ceilings.get(key) or RAISABLE[key].most)
        if key == "memory" and self._profile.backend != "ray":
            most = min(most, usable_memory() >> 28 << 28)
        value = min(wanted or 2 * now, most)
        return Wish(LIMIT, subject_of(key, value)) if value > now else None

    def is_met(self, subject: str) -> bool:
        key, value = parse_subject(subject)
        return (now := getattr(self._limits, key)) is None or now >= value

    def caveat(self, subject: str) -> str | None:
        key, backend = subject.partition("=")[0], self._profile.backend
        fixed = {"gvisor": (), "ray": ("memory",), "microvm": ("memory", "disk")}[backend]
        if key == "disk" and self._profile.root:
            return _WITH_NEW_ROOT
        return _AT_NEXT_START if key in (*fixed, "processes", "open_files") else None
