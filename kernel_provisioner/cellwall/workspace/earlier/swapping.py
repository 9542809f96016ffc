"""Puts other changes in the place of the present ones, in a way that can be taken back."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from cellwall.store.changes.log import FILE, Author, Change
from cellwall.store.disk import partial_folder
from cellwall.workspace.pending import Pending

# By path: a change with the file that has its contents, or None for no change.
Replacements = Mapping[str, tuple[Change, str] | None]


@contextmanager
def swapped(pending: Pending, replacements: Replacements, authors: Mapping[str, Author]) -> Iterator[None]:
    """If the block fails, the present ones come back."""
    if not replacements:
        yield
        return
    with partial_folder(pending.home) as aside:
        with pending.log.changing():
            before: dict[str, tuple[Change, str] | None] = dict.fromkeys(replacements)
            for path in replacements.keys() & pending.log.changes.keys():
                change = pending.log.changes[path]
                before[path] = change, f"{aside}/{change.blob}"
                if change.kind == FILE and not os.path.exists(f"{aside}/{change.blob}"):
                    os.link(pending.blob_of(change), f"{aside}/{change.blob}")
            known = dict(pending.log.authors)
            pending.take_in(replacements, authors)
        try:
            yield
        except BaseException:
            pending.take_in(before, known)
            raise
