"""A name is on the disk only once its folder has been synced."""

import os

from cellwall.model.grants import Wish
from cellwall.store.home import Home
from cellwall.store.notebooks.projects import RememberedGrants


def test_a_withdrawn_grant_cannot_return_after_a_power_cut(tmp_path, monkeypatch):
    home, on_disk, sync = Home(tmp_path / "state"), [], os.fsync

    def noting(fd):
        sync(fd)
        if os.path.samestat(os.fstat(fd), home.projects.stat()):
            on_disk[:] = [each.subject for each in RememberedGrants(home, str(tmp_path)).all()]

    monkeypatch.setattr(os, "fsync", noting)
    grants = RememberedGrants(home, str(tmp_path))
    first, second = (grants.add(Wish("package", name)) for name in "ab")
    assert on_disk == ["a", "b"]
    grants.remove(first.id)
    assert on_disk == ["b"]
    grants.remove(second.id)
    assert on_disk == []
