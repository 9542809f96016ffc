"""Refuses a write that `disk`, the storage quota or the machine has no room for."""

import errno
import shutil
import time
from collections.abc import Callable

from cellwall.model.settings import Settings
from cellwall.model.units import format_size
from cellwall.store.home import Home
from cellwall.store.quota import over_quota, room_for, storage_used_lately
from cellwall.workspace.inbound.users_files import failure

_MOST_RESERVE, _RESERVED_SHARE = 2 << 30, 20
# Other sandboxes write too, so the room is counted again after this many bytes, or seconds.
_LEASE, _LEASE_LASTS = 1 << 30, 2.0


class Room:
    def __init__(self, home: Home, settings: Settings, follows_disk: bool, used: Callable[[], int]) -> None:
        """With `follows_disk`, the free room takes the place of `disk`. `used` counts towards that."""
        self.is_full = False  # Whether a larger `disk` would have helped.
        self.refusal: str | None = None
        self.make_way: Callable[[], bool] = lambda: (
            False
        )  # Frees some room that can be spared, if there is any.
        self._home = home
        self._settings = settings
        self.follows_disk = follows_disk
        self._used = used
        self._lease, self._lasts_until = 0, 0.0

    def _free(self) -> int:
        disk = shutil.disk_usage(self._home.changes)
        return disk.free - min(_MOST_RESERVE, disk.total // _RESERVED_SHARE)

    def _limit(self) -> int | None:
        ceiling = self._settings.policy.ceilings.get("disk")
        return (int(ceiling) if ceiling else None) if self.follows_disk else self._settings.limits.disk

    def total(self) -> int:
        """Needs no lock."""
        return min(max(self._free(), 0), self._limit() or 1 << 62)

    def total_and_left(self) -> tuple[int, int]:
        used = self._used()
        total = min(used + max(self._free(), 0), self._limit() or 1 << 62)
        return total, max(total - used, 0)

    def take(self, size: int) -> None:
        """Raises OSError."""
        if size > self._lease or time.monotonic() > self._lasts_until:
            began = time.monotonic()
            self._lease = 0
            self._lease = min(self._count(size), max(size, _LEASE))
            self._lasts_until = (now := time.monotonic()) + max(_LEASE_LASTS, 50 * (now - began))
        self._lease -= size

    def _count(self, size: int) -> int:
        quota, limit = self._settings.policy.storage_quota, self._limit()
        if (in_limit := 1 << 62 if limit is None else limit - self._used()) < size:
            self.is_full = not self.follows_disk
            raise failure(errno.ENOSPC)
        used = storage_used_lately(self._home)
        while used + size > quota and (used := room_for(self._home, quota, size)) + size > quota:
            if size > quota or not self.make_way():
                self.refusal = f"A write was refused: {over_quota(quota, size, used)}."
                raise failure(errno.EDQUOT)
        while (free := self._free()) < size:
            if not self.make_way():
                left = format_size(shutil.disk_usage(self._home.changes).free)
                self.refusal = f"A write was refused, to leave {left} free on the disk of {self._home.path}."
                raise failure(errno.ENOSPC)
        return min(in_limit, quota - used, free)
