"""The parts that need no cluster: a node's copy of a folder, its cache, and the settings."""

import hashlib
import os
import subprocess
import sys
import time

import pytest

from cellwall import SandboxError
from cellwall.backends.ray.listing import list_tree
from cellwall.backends.ray.receiver import Change, Piece, Receiver, digest_of
from cellwall.model.settings import Settings
from cellwall.store import node_cache
from cellwall.store.home import Home
from cellwall.store.running import RunFolder


@pytest.fixture
def cache(tmp_path):
    return node_cache.node_cache(Home(tmp_path / "state"))


def offer(receiver, folder):
    listing = list_tree(folder)
    digests = {path: digest_of(folder / path) for path, entry in listing.items() if entry.kind == "file"}
    return receiver.change(Change(None, listing, digests), False)


def send(receiver, folder):
    for path in (wanted := offer(receiver, folder)):
        data = (folder / path).read_bytes()
        receiver.put([Piece(path, 1, None)], data[:1])
        receiver.put([Piece(path, len(data) - 1, hashlib.sha256(data).hexdigest())], data[1:])
    receiver.settle()
    return sorted(wanted)


def test_a_file_travels_once_and_keeps_its_mode_and_time(cache, folder, tmp_path):
    (folder / "a").write_text("same")
    assert send(Receiver(cache.objects, tmp_path / "first", editable=False), folder) == ["a"]
    (folder / "b").write_text("same")
    (folder / "b").chmod(0o700)
    os.utime(folder / "b", (1000, 1000))
    copy = tmp_path / "second"
    assert send(Receiver(cache.objects, copy, editable=False), folder) == []
    assert (copy / "a").samefile(tmp_path / "first/a")
    status = (copy / "b").stat()
    assert ((copy / "b").read_text(), status.st_mode & 0o777, status.st_mtime) == ("same", 0o700, 1000)


def test_an_edit_in_one_sandboxs_inputs_reaches_neither_the_cache_nor_another(cache, folder, tmp_path):
    (folder / "a").write_text("longer")
    first, second = (Receiver(cache.objects, tmp_path / name, editable=True) for name in ("first", "second"))
    for each in (first, second):
        send(each, folder)
    with open(tmp_path / "first/a") as held:
        (folder / "a").write_text("new")
        send(first, folder)
        assert held.read() == "new"
    assert (tmp_path / "second/a").read_text() == "longer"
    assert [path.name == digest_of(path) for path in cache.objects.iterdir()] == [True, True]


def test_bytes_that_fail_their_digest_are_refused_and_can_be_sent_again(cache, folder, tmp_path):
    (folder / "a").write_text("right")
    receiver = Receiver(cache.objects, copy := tmp_path / "copy", editable=False)
    offer(receiver, folder)
    with pytest.raises(SandboxError, match="'a' failed its checksum"):
        receiver.put([Piece("a", 5, digest_of(folder / "a"))], b"wrong")
    assert [*copy.iterdir(), *cache.objects.iterdir()] == []
    assert send(receiver, folder) == ["a"] and (copy / "a").read_text() == "right"


def test_a_link_that_becomes_a_folder_is_not_written_through(cache, folder, tmp_path):
    (outside := tmp_path / "outside").mkdir()
    (folder / "x").symlink_to(outside)
    os.mkfifo(folder / "pipe")
    receiver = Receiver(cache.objects, copy := tmp_path / "copy", editable=False)
    send(receiver, folder)
    assert os.listdir(copy) == ["x"] and (copy / "x").is_symlink()
    (folder / "x").unlink()
    (folder / "x").mkdir()
    (folder / "x/file").write_text("within")
    send(receiver, folder)
    assert os.listdir(outside) == [] and (copy / "x/file").read_text() == "within"


def test_the_cache_drops_what_is_old_or_too_much_and_keeps_what_is_in_use(cache, tmp_path):
    for name in ("pinned", "unpinned"):
        (cache.images / name).mkdir()
    for name in ("linked", "loose", "large"):
        (cache.objects / name).write_bytes(b"x" * (100 if name == "large" else 1))
    os.link(cache.objects / "linked", tmp_path / "link")
    run = RunFolder(cache)
    run.pin("pinned")

    def left():
        return sorted(os.listdir(cache.images)), sorted(os.listdir(cache.objects))

    time.sleep(0.02)
    (cache.objects / "loose").chmod(0o600)
    node_cache.sweep(cache, time.time(), most_unused=50)
    assert left() == (["pinned", "unpinned"], ["linked", "loose"])
    node_cache.sweep(cache, time.time() + node_cache.IMAGES_KEPT + 60)
    assert left() == (["pinned"], ["linked"])
    run.close()


@pytest.mark.parametrize(
    "cluster", [None, "auto", "local", "head", "head:0", "ray://head:10001", "a b:1", 6379]
)
def test_the_ray_backend_needs_a_host_and_a_port(cluster):
    with pytest.raises(SandboxError, match=r"cluster: .*(head:6379|host:port)") as caught:
        Settings.check({"backend": "ray"} | ({"cluster": cluster} if cluster else {}))
    assert caught.value.code == "invalid_argument"


def test_a_local_user_imports_nothing_of_ray():
    code = """
import sys, cellwall.cli, cellwall.provisioner, cellwall.sdk, cellwall.supervisor.service
print([name for name in sys.modules if "ray" in name.split(".")])
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[]\n"
