"""What clean-up spares, that it works on a full disk, and what the quota counts."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from cellwall.store.checkpoints.checkpoints import Checkpoints
from cellwall.store.cleanup import clean
from cellwall.store.disk import read_record, write_record
from cellwall.store.home import Home
from cellwall.store.notebooks.artifacts import Artifacts
from cellwall.store.quota import storage_used
from cellwall.store.running import RunFolder
from support.stored import save, store_artifact

DAY = 86400
LATER = json.dumps({"format": 99, "needs": "anything"})
# No block and no inode is free, in a file system of the test's own.
ON_A_FULL_DISK = """
import os, subprocess, sys
from cellwall.store.cleanup import clean
from cellwall.store.home import Home
from support.stored import save, store_artifact
home = Home.current()
subprocess.run(["mount", "-t", "tmpfs", "-o", "size=8m,nr_inodes=500", "none", home.path], check=True)
clean(home, None)
save(home, "a", "s", memory=os.urandom(1 << 20)), save(home, "b", "s"), save(home, "asleep", "s", kind="sleep")
expired, fresh = store_artifact(home, bytes(1 << 20), 10**8), store_artifact(home, b"fresh", 0)
def cellwall(*arguments):
    for number in range(500):
        try:
            with open(home.path / f"filler-{os.urandom(4).hex()}", "wb", buffering=0) as filler:
                while number == 0: filler.write(bytes(4096))
        except OSError: pass
    assert os.statvfs(home.path).f_bavail == os.statvfs(home.path).f_favail == 0
    return subprocess.run(["cellwall", *arguments], check=True, stdout=subprocess.PIPE, text=True).stdout
assert "last-session" in cellwall("checkpoints")
cellwall("gc")
assert (expired.exists(), fresh.exists()) == (False, True)
cellwall("checkpoints", "delete", "a")
assert os.statvfs(home.path).f_bavail >= 256
print(*(line.split()[1] for line in cellwall("checkpoints").splitlines()[1:]))
"""


@pytest.fixture
def home(tmp_path):
    return Home(tmp_path / "state")


def test_room_can_be_made_on_a_full_disk(home):
    home.path.mkdir()
    environ = os.environ | {"CELLWALL_HOME": str(home.path), "PYTHONPATH": str(Path(__file__).parents[1])}
    done = subprocess.run(
        ["unshare", "-Urm", sys.executable, "-c", ON_A_FULL_DISK], env=environ, capture_output=True, text=True
    )
    assert done.stdout.split() == ["b", "last-session"], done.stderr


def test_a_records_format_reaches_its_reader(tmp_path):
    write_record(tmp_path / "record", 2, {"a": 1})
    record = read_record(tmp_path / "record", 3)
    assert (record.format, record) == (2, {"a": 1})


@pytest.mark.parametrize(
    ("place", "text", "spared"),
    [
        (None, None, set()),
        ("artifacts/later.jsonl", LATER, {"artifact"}),
        ("workspaces/later.json", LATER, {"artifact"}),
        ("checkpoints/owner/later/manifest.json", LATER, {"artifact", "image"}),
        ("checkpoints/owner/damaged/manifest.json", "{", {"artifact", "image"}),
        ("templates/later/template.json", LATER, {"image"}),
        ("images/later/image.json", LATER, {"image"}),
        ("environments/later.json", LATER, {"image"}),
        ("runtimes/current.json", LATER, {"image"}),
        ("runtimes/later/runtime.json", LATER, {"image"}),
    ],
)
def test_what_cannot_be_read_is_left_alone_with_all_that_it_may_need(home, place, text, spared):
    (image := home.images / "unused").mkdir()
    things = {"artifact": store_artifact(home, b"old", 30 * DAY), "image": image}
    if place:
        (record := home.path / place).parent.mkdir(parents=True, exist_ok=True)
        record.write_text(text)
        os.utime(record, (1, 1))
    named = []
    clean(home, DAY, on_unreadable=named.append)
    assert {kind for kind, path in things.items() if path.exists()} == spared
    assert len(named) == bool(place) and (not place or record.read_text() == text)


def test_a_line_that_was_cut_short_keeps_its_contents_and_its_place(home):
    cut = store_artifact(home, b"cut", 30 * DAY)
    (log,) = Artifacts(home).logs()
    log.write_bytes(line := log.read_bytes()[:-20].strip())
    expired = store_artifact(home, b"expired", 30 * DAY)
    clean(home, DAY)
    assert (cut.exists(), expired.exists(), log.read_bytes()) == (True, False, line)


def test_a_running_kernel_whose_record_cannot_be_read_keeps_its_image(home):
    (image := home.images / "in-use").mkdir()
    run = RunFolder(home)
    (run.path / "sandbox.json").write_text("")
    clean(home, DAY)
    assert image.exists()
    run.close()
    clean(home, DAY)
    assert not image.exists()


def test_an_input_counts_once_and_only_when_checkpoints_alone_hold_it(home, tmp_path):
    (data := tmp_path / "data.csv").write_bytes(bytes(1000))
    first, second = (save(home, name, "s", inputs=[data], size=10) for name in "ab")
    assert storage_used(home) == 20
    data.unlink()
    assert storage_used(home) == 1020
    assert (storage_used(home, dropping=[first]), storage_used(home, dropping=[first, second])) == (1010, 0)
    Checkpoints(home).delete(first)
    assert storage_used(home) == 1010
