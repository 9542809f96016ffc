"""Snapshots kept as pages: what is shared, what is freed, and what damage or a failure costs."""

import errno
import os
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cellwall.backends.ray import page_transfer
from cellwall.model.errors import SandboxError
from cellwall.store.checkpoints import drafts
from cellwall.store.checkpoints.checkpoints import Checkpoints
from cellwall.store.checkpoints.pools import Pool, build_base, size_of
from cellwall.store.cleanup import clean
from cellwall.store.home import Home
from cellwall.store.pages import packs
from cellwall.store.pages import writer as page_writer
from cellwall.store.pages.packs import PAGE
from cellwall.store.quota import room_for, storage_used
from cellwall.store.running import RunFolder
from support.kernels import cellwall
from support.stored import OWNER, save, spoil_pages

MB = 1 << 20


@pytest.fixture
def home(tmp_path):
    return Home(tmp_path / "state")


def noise(seed, size=MB):
    return random.Random(seed).randbytes(size)


def memory_of(home, manifest):
    (empty := home.partial / os.urandom(4).hex()).mkdir()
    return (Checkpoints(home).unpack(manifest, empty) / "pages.img").read_bytes()


def on_disk(home, owner=OWNER):
    return size_of(Pool.of(home, owner).path)


PIECES = st.lists(
    st.tuples(st.integers(0, 6), st.sampled_from([1, 2, 63, 65, 700]), st.booleans()), max_size=6
)


@settings(max_examples=25)
@given(st.lists(st.tuples(PIECES, st.integers(0, PAGE), st.booleans()), min_size=1, max_size=4))
def test_any_mix_of_saves_and_deletes_gives_back_every_byte(tmp_path_factory, snapshots):
    home, kept = Home(tmp_path_factory.mktemp("state")), {}
    for number, (pieces, tail, deletes) in enumerate(snapshots):
        memory = bytes(20 * PAGE)
        for seed, count, repeats in pieces:
            memory += noise(seed, PAGE) * count if repeats else noise(seed, count * PAGE)
        kept[number] = save(home, str(number), "s", memory=(memory := memory + b"t" * tail)), memory
        if deletes:
            Checkpoints(home).delete(kept.pop(min(kept))[0])
        assert all(memory_of(home, manifest) == memory for manifest, memory in kept.values())


def test_a_page_is_stored_once_for_an_owner_and_never_shared_with_another(home):
    first = save(home, "a", "s", memory=noise(1, 10 * MB))
    second = save(home, "b", "s", memory=noise(2, PAGE) + noise(1, 10 * MB))
    foreign = save(home, "a", "t", memory=noise(1, 10 * MB), owner="another")
    assert second.added < 2 * PAGE
    assert foreign.added == first.added > 10 * MB
    assert second.size > 10 * MB
    assert storage_used(home) == on_disk(home) + on_disk(home, "another") + sum(
        each.own_size for each in (first, second, foreign)
    )


def test_pages_of_the_template_are_not_stored_again_and_outlast_it(home, tmp_path):
    (template := tmp_path / "template").mkdir()
    (template / "pages.img").write_bytes(noise(1))
    build_base(home, "template-one", template)
    saved = save(home, "a", "s", memory=noise(1) + noise(2, PAGE), base="template-one")
    assert saved.added < 2 * PAGE
    clean(home, None)
    assert memory_of(home, saved) == noise(1) + noise(2, PAGE)
    Checkpoints(home).delete(saved)
    clean(home, None)
    assert list(home.pages.iterdir()) == []


def test_pages_whose_keys_collide_stay_apart(home, monkeypatch):
    monkeypatch.setattr(page_writer, "keys_of", lambda pages: [7] * (len(pages) // PAGE))
    saved = [save(home, str(seed), "s", memory=noise(seed)) for seed in (1, 2)]
    assert [memory_of(home, each) for each in saved] == [noise(1), noise(2)]


def test_deleting_frees_just_the_pages_that_nothing_else_needs(home):
    secret = noise(3, PAGE)
    first = save(home, "a", "s", memory=noise(1) + secret + noise(2, 3 * MB))
    second = save(home, "b", "s", memory=noise(1))

    def stored():
        return b"".join(path.read_bytes() for path in Pool.of(home, OWNER).path.iterdir())

    assert secret in stored()
    Checkpoints(home).delete(first)
    assert secret not in stored()
    assert MB < on_disk(home) < 1.05 * MB
    assert memory_of(home, second) == noise(1)
    Checkpoints(home).delete(second)
    assert storage_used(home) == 0


def test_damage_names_all_that_it_affects_and_does_not_get_into_a_new_checkpoint(home, monkeypatch):
    first, second = (save(home, name, "s", memory=noise(1)) for name in ("first", "second"))
    spoil_pages(home, first)
    apart = save(home, "apart", "s", memory=noise(2))
    with pytest.raises(SandboxError, match=r"'first' is damaged.*also affects 'second'\.") as refused:
        memory_of(home, first)
    assert refused.value.code == "checkpoint_corrupt"
    assert memory_of(home, save(home, "again", "s", memory=noise(1))) == noise(1)
    monkeypatch.setenv("CELLWALL_HOME", str(home.path))
    listed = cellwall("checkpoints", "verify", check=False)
    assert listed.returncode == 1
    assert [each.id in listed.stdout for each in (first, second, apart)] == [True, True, False]
    cellwall("checkpoints", "delete", first.id, second.id)
    assert "All 2" in cellwall("checkpoints", "verify").stdout


@pytest.mark.parametrize("spoil", [os.unlink, lambda path: path.write_bytes(b"no database" * 1000)])
def test_the_index_is_made_again(home, spoil):
    first = save(home, "a", "s", memory=noise(1))
    spoil(next(Pool.of(home, OWNER).path.glob("*.sqlite")))
    assert memory_of(home, first) == noise(1)
    save(home, "b", "s", memory=noise(2))
    assert save(home, "c", "s", memory=noise(1)).added == 0


def test_a_full_disk_in_a_save_or_a_compaction_loses_nothing(home, monkeypatch):
    first = save(home, "a", "s", memory=noise(1) + noise(2))
    second = save(home, "b", "s", memory=noise(1))
    before = on_disk(home)

    def write_half(path, frames, keys):
        path.write_bytes(b"half")
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(packs, "_write", write_half)
        with pytest.raises(OSError, match="No space"):
            save(home, "b", "s", memory=noise(3))
        Checkpoints(home).delete(first)
    assert on_disk(home) <= before
    assert memory_of(home, Checkpoints(home).find(OWNER, "b")) == noise(1)
    clean(home, None)
    assert on_disk(home) < 1.05 * MB
    assert memory_of(home, second) == noise(1)


def test_a_large_sleep_stays_whole_only_if_pages_would_save_little(home, monkeypatch):
    monkeypatch.setattr(drafts, "_LEAST_WHOLE", MB)
    memory = noise(1, 2 * MB)
    whole = save(home, "asleep", "s", memory=memory, kind="sleep")
    assert (whole.paged, on_disk(home), memory_of(home, whole)) == (0, 0, memory)
    assert save(home, "asleep", "s", memory=b"text" * MB, kind="sleep").paged
    assert save(home, "a", "s", memory=memory).paged
    assert save(home, "asleep", "s", memory=memory, kind="sleep").own_size < PAGE


def test_a_moved_checkpoint_takes_its_pages_along(home):
    moved = Checkpoints(home).move(save(home, "a", "s", memory=noise(1)), "another")
    assert (on_disk(home), memory_of(home, moved)) == (0, noise(1))


def test_the_oldest_steps_give_way_and_only_if_that_is_enough(home):
    run = RunFolder(home)
    named = save(home, "a", "s", memory=noise(0))
    steps = [save(home, "step", "s", memory=noise(n), kind="step", run=run.path.name) for n in (1, 2, 3)]
    room_for(home, 5 * MB, 4 * MB)
    assert Checkpoints(home).scan()[0] == [named, *steps]
    assert room_for(home, 5 * MB, 2 * MB) < 3 * MB
    assert Checkpoints(home).scan()[0] == [named, steps[-1]]
    run.close()


def test_a_transfer_asks_only_for_missing_pages_and_mends_a_wrong_one(home, tmp_path):
    block = noise(1) + noise(2, PAGE) * 3 + b"tail"
    save(home, "a", "s", memory=noise(1))
    (latest := tmp_path / "latest").write_bytes(noise(1))
    in_files = page_transfer.FinderInFiles([latest])
    with page_transfer.finder_in_pools([Pool.of(home, OWNER).path]) as in_pools:
        for find in (in_pools, in_files):
            incoming = page_transfer.IncomingBlock(page_transfer.outline_of(block), find)
            assert incoming.missing == [256, 259]
            assert incoming.complete(page_transfer.pages_of(block, incoming.missing))
            assert incoming.data == block
    latest.write_bytes(noise(3))
    incoming = page_transfer.IncomingBlock(page_transfer.outline_of(block), in_files)
    assert not incoming.complete(page_transfer.pages_of(block, incoming.missing))
    assert incoming.complete(page_transfer.pages_of(block, incoming.missing))
    in_files.close()


def test_supervisors_share_a_snapshot_while_one_has_it_and_only_that_of_the_same_checkpoint(home):
    def unpacked(manifest):
        (empty := RunFolder(home).path / "snapshot").mkdir()
        return Checkpoints(home).unpack(manifest, empty) / "pages.img"

    wanted, other = save(home, "a", "s", memory=noise(1)), save(home, "b", "s", memory=noise(2))
    first, second = unpacked(wanted), unpacked(wanted)
    assert second.samefile(first) and sorted(os.listdir(second.parent)) == sorted(os.listdir(first.parent))
    assert unpacked(other).read_bytes() == noise(2)
    for path in (first, second):
        path.unlink()
    assert unpacked(wanted).read_bytes() == noise(1)
