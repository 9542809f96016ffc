"""What `cellwall setup --shared` does beyond a user's own set-up."""

import grp
import os
import pwd
from collections.abc import Iterable

import click

from cellwall.model.progress import Progress
from cellwall.model.settings import Settings
from cellwall.sandbox.prepare import prepare
from cellwall.store import shared
from cellwall.store.home import Home


def uids_of(names: Iterable[str]) -> list[int]:
    uids: set[int] = set()
    for name in (each for typed in names for each in typed.replace(",", " ").split()):
        try:
            if name.startswith("@"):
                group = grp.getgrnam(name[1:])
                uids.update(pwd.getpwnam(each).pw_uid for each in group.gr_mem)
                uids.update(each.pw_uid for each in pwd.getpwall() if each.pw_gid == group.gr_gid)
            else:
                uids.add(pwd.getpwnam(name).pw_uid)
        except KeyError:
            raise click.BadParameter(
                f"this machine has no user or group {name!r}.", param_hint="--for"
            ) from None
    if os.getuid() != 0 and uids - {os.getuid()}:
        raise click.UsageError("Only root can give other users their templates.")
    return sorted(uids)


def fill(store: Home, settings: Settings, uids: list[int], progress: Progress) -> None:
    usual = prepare(store, settings, progress).folder
    for uid in uids:
        if not shared.for_user(usual, uid).exists():
            shared.hand_over(prepare(store, settings, progress).folder, uid)
    progress("Opening the store to its users", 0, 0)
    shared.publish(store)
