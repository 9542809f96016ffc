"""Checkpoints of one name, saved by several kernels. The snapshots here are a few bytes."""

import os
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from cellwall import SandboxError
from cellwall.store.checkpoints.checkpoints import Checkpoints
from cellwall.store.cleanup import clean
from cellwall.store.home import Home
from cellwall.store.running import RunFolder
from support.stored import OWNER, save


@pytest.fixture
def home(tmp_path):
    return Home(tmp_path / "state")


def listed(home):
    return [
        (
            each.name.rstrip("0123456789abcdef-") if each.name.startswith("last-session-") else each.name,
            each.sandbox,
        )
        for each in Checkpoints(home).visible(OWNER)
    ]


def test_of_saves_at_once_under_one_name_just_one_remains_and_readers_always_find_one(home):
    store = Checkpoints(home)
    save(home, "a", "first")
    with ThreadPoolExecutor(4) as pool:
        saves = [pool.submit(save, home, "a", f"kernel {number}") for number in range(60)]
        while not all(each.done() for each in saves):
            assert store.find(OWNER, "a").name == "a"
    (remaining,) = store.scan()[0]
    assert remaining in [each.result() for each in saves]


def test_the_later_save_wins_though_the_clock_went_back(home):
    save(home, "a", "one", created=time.time() + 3600)
    save(home, "a", "two")
    assert listed(home) == [("a", "two")]


def test_a_name_means_the_sandboxs_own_first_and_forks_replace_only_their_own(home):
    store = Checkpoints(home)
    for fork in ("left", "right", "left"):
        save(home, "best", fork, by_fork=True)
    with pytest.raises(SandboxError, match="Give an id"):
        store.find(OWNER, "best", "parent")
    save(home, "best", "parent")
    clean(home, None)
    assert [store.find(OWNER, "best", who).sandbox for who in ("left", "right", "parent", "third")] == [
        "left",
        "right",
        "parent",
        "parent",
    ]
    assert len(store.scan()[0]) == 3


def test_a_running_kernels_way_back_is_not_replaced_by_anothers(home):
    run = RunFolder(home)
    save(home, "before-restore", "one", kind="automatic", run=run.path.name)
    save(home, "before-restore", "two", kind="automatic")
    assert Checkpoints(home).find(OWNER, "before-restore", "one").sandbox == "one"
    run.close()
    assert listed(home) == [("before-restore", "two")]


@pytest.mark.parametrize("order", [1, -1])
def test_every_sleeping_kernel_is_kept_and_the_newest_is_last_session(home, order):
    run = RunFolder(home)
    sleeps = [save(home, "asleep", who, kind="sleep", run=run.path.name) for who in ("older", "newer")]
    assert listed(home) == []
    for sleep in sleeps[::order]:
        Checkpoints(home).keep_as_last_session(sleep)
    run.close()
    clean(home, 3600)
    assert listed(home) == [("last-session", "older"), ("last-session", "newer")]
    assert Checkpoints(home).find(OWNER, "last-session", "older").sandbox == "newer"


def test_a_last_session_is_replaced_only_by_a_kernel_that_was_offered_it(home):
    store = Checkpoints(home)
    save(home, "asleep", "monday", kind="sleep")
    assert store.announce_last_session(OWNER, "tuesday").sandbox == "monday"
    save(home, "asleep", "tuesday", kind="sleep")
    assert listed(home) == [("last-session", "tuesday")]
    store.announce_last_session(OWNER, "wednesday")
    save(home, "asleep", "unaware", kind="sleep")
    assert [who for _, who in listed(home)] == ["tuesday", "unaware"]


def test_a_sleeping_kernel_is_found_after_a_power_cut_emptied_its_record(home):
    (run := home.running / "dead").mkdir()
    (run / "sandbox.json").touch()
    month = 30 * 86400
    older = save(home, "asleep", "older", kind="sleep", run="dead", created=time.time() - month)
    os.utime(Checkpoints(home).folder(older).path / "manifest.json", (older.created,) * 2)
    save(home, "last-session", "newer", kind="automatic")
    assert len(listed(home)) == 2
    clean(home, month / 2)
    assert Checkpoints(home).find(OWNER, "last-session").sandbox == "newer"
    assert len(listed(home)) == 2, "its retention runs from when it was kept, however long it had slept"
