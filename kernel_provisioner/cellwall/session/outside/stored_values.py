"""Carries what `%store` keeps between the guest's home, which ends with the interpreter, and the host.

The values are pickles. The host only copies their bytes, and only a guest ever loads one.
"""

import errno
import json
import os
import re
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path

from cellwall.model.settings import Settings
from cellwall.model.units import format_size
from cellwall.sandbox.guest import Guest
from cellwall.session.core.cell import Cell
from cellwall.store.home import Home
from cellwall.store.notebooks.stored_values import Shelf, Version, is_name
from cellwall.store.quota import over_quota, storage_used_lately
from cellwall.workspace.agent import AgentError
from cellwall.workspace.claim import Claim
from cellwall_guest.protocol import calls, paths

_FOLDER = f"{paths.HOME}/.ipython/profile_default/db/autorestore"
_STORE = re.compile(r"""%store\b|magic\(\s*["']store\b|^store -r\b""", re.MULTILINE)
_MOST_NAMES = 1000


class StoredValues:
    def __init__(self, home: Home, settings: Settings, claim: Claim, project: Callable[[], Path]) -> None:
        self._home = home
        self._settings = settings
        self._claim = claim
        self._project = project
        self._is_in_use = False
        # For each name, the host's version and the guest's when they were last compared.
        self._compared: dict[str, tuple[Version | None, Version]] = {}

    async def before_code(self, cell: Cell, guest: Guest) -> None:
        if cell.count is not None and self._concerns(cell.code):
            await self._carry(cell, self._bring_in(guest))

    async def after_code(self, cell: Cell, guest: Guest) -> None:
        if cell.count is not None and cell.request.reply is not None and self._concerns(cell.code):
            await self._carry(cell, self._take_out(guest))

    async def _carry(self, cell: Cell, work: Awaitable[list[str]]) -> None:
        before = dict(self._compared)
        cell.files.notes += await work
        if self._compared != before or _STORE.search(cell.code):
            cell.request.note_partner("%store")

    def _concerns(self, code: str) -> bool:
        """A kernel that never mentions `%store` pays nothing. Once it has, any cell may call that code."""
        self._is_in_use = self._is_in_use or bool(_STORE.search(code))
        return self._is_in_use or "%run" in code

    def _shelf(self) -> Shelf:
        profile = self._settings.profile
        if self._claim.notebook is None or "none" in (profile.share, profile.outputs):
            return Shelf(self._home, self._claim.id)
        # Loading a pickle runs its code, so a kernel takes none from one that was given less than itself.
        given = [*profile.env, *profile.secrets, *profile.network]
        return Shelf(
            self._home,
            json.dumps([str(self._project()), sorted(profile.mounts.values()), sorted(given)]),
        )

    async def _bring_in(self, guest: Guest) -> list[str]:
        """Gives notes for the user."""
        if (inside := await _listing(guest)) is None:
            return []
        shelf, notes, brought = self._shelf(), [], {}
        outside = shelf.versions()
        for name, (on_host, _) in list(self._compared.items()):
            if name not in inside:
                del self._compared[name]
            elif on_host and name not in outside:
                await _remove(guest, name)
                del self._compared[name]
        for name, version in outside.items():
            if self._compared.get(name) != (version, inside.get(name)):
                try:
                    await _send(guest, shelf.folder / name)
                    brought[name] = version
                except (AgentError, OSError) as error:
                    # Or `%store -r` would give an older value.
                    await _remove(guest, name)
                    self._compared.pop(name, None)
                    notes.append(
                        f"The stored variable {name} could not be brought into the sandbox: {error}."
                    )
        inside = (await _listing(guest) or {}) if brought else {}
        self._compared |= {name: (brought[name], inside[name]) for name in brought.keys() & inside.keys()}
        return notes

    async def _take_out(self, guest: Guest) -> list[str]:
        """Gives notes for the user."""
        if (inside := await _listing(guest)) is None:
            return []
        shelf, notes = self._shelf(), []
        for name in self._compared.keys() - inside.keys():
            shelf.remove(name)
            del self._compared[name]
        for name, version in inside.items():
            if name not in self._compared or self._compared[name][1] != version:
                if why := await self._keep(guest, shelf, name, version.size):
                    earlier = (
                        "; its earlier value stays for other kernels" if name in shelf.versions() else ""
                    )
                    notes.append(
                        f"%store keeps {name} only until this kernel restarts, since {why}{earlier}."
                    )
                self._compared[name] = (shelf.versions().get(name), version)
        return notes

    async def _keep(self, guest: Guest, shelf: Shelf, name: str, size: int) -> str | None:
        """Gives the reason if it was not kept."""
        limit, quota = self._settings.limits.artifact_limit, self._settings.policy.storage_quota
        others = [version.size for each, version in shelf.versions().items() if each != name]
        if len(others) >= _MOST_NAMES:
            return f"{_MOST_NAMES:,} variables are stored already"
        if size + sum(others) > limit:
            return f"the stored variables would take more than the artifact_limit of {format_size(limit)}"
        if (used := storage_used_lately(self._home)) + size > quota:
            return over_quota(quota, size, used).message
        try:
            with shelf.writing(name) as file:
                for offset in range(0, size, calls.MAX_DATA):
                    wanted = min(calls.MAX_DATA, size - offset)
                    piece = await guest.agent.call(calls.ReadFile(f"{_FOLDER}/{name}", offset, wanted))
                    if len(piece) != wanted:
                        raise AgentError("it changed while it was read")
                    file.write(piece)
        except (AgentError, OSError) as error:
            return f"it could not be copied ({error})"
        return None


async def _listing(guest: Guest) -> dict[str, Version] | None:
    """None if it cannot be known, as in a guest from before file calls."""
    if not guest.agent.offers(calls.ListFolder.name):
        return None
    try:
        entries = await guest.agent.call(calls.ListFolder(_FOLDER))
    except AgentError as error:
        return {} if error.errno == errno.ENOENT else None
    files = [each for each in entries if each.type == "file" and each.size > 0 and is_name(each.name)]
    return {each.name: Version(each.size, each.modified) for each in files[: 2 * _MOST_NAMES]}


async def _send(guest: Guest, source: Path) -> None:
    upload = os.urandom(8).hex()
    with open(source, "rb") as file:
        size = os.fstat(file.fileno()).st_size
        for offset in range(0, size, calls.MAX_DATA):
            data = file.read(calls.MAX_DATA)
            is_last = offset + calls.MAX_DATA >= size
            await guest.agent.call(
                calls.WriteFile(f"{_FOLDER}/{source.name}", upload, offset, is_last, None, data)
            )


async def _remove(guest: Guest, name: str) -> None:
    with suppress(AgentError):
        await guest.agent.call(calls.RemoveFile(f"{_FOLDER}/{name}"))
