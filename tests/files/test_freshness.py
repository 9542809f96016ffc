"""What makes reading quick never shows a file that is stale or withdrawn.

Each test first reads enough for the server to remember names, and to stop hearing of folders that are opened.
"""

import os
import shutil
import struct
import time

import psutil
import pytest

from cellwall.store.stamps import SETTLED
from cellwall.workspace.inbound.file_system import FileSystem, Source
from cellwall.workspace.inbound.fuse import Fuse
from cellwall.workspace.rules.branch import Branch
from cellwall_guest.protocol.fuse import Op
from support.kernels import cellwall
from support.oracle import Oracle
from support.projects import allow, folder, project, replace, write  # noqa: F401

KEY = f"-----BEGIN PRIVATE KEY-----\n{'A' * 64}\n"
BUSY = "import os\nfor _ in range(700): open('a/b/warm.csv').close()"
SEEN = """
def read(path):
    try: return open(path).read()
    except OSError: return None
listed = {f"{top[2:]}/{name}" for top, _, names in os.walk(".") for name in names}
{path: read(path) for path in listed | set(asked) if path in listed or read(path) is not None}
"""


def let_settle():
    """Nothing is remembered of a file or folder that is younger."""
    time.sleep(SETTLED / 1e9 + 0.05)


def keeping_time(path, change):
    before = path.stat()
    change()
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


@pytest.mark.microvm
def test_what_the_host_does_is_seen_by_the_next_cell(kernels, tmp_path):
    files = {f"a/b/{name}.csv": name for name in ("warm", "edited", "replaced", "deleted", "renamed")}
    write(top := tmp_path / "work", files := files | {"c/old.csv": "old"})
    let_settle()
    kernel = kernels.start(folder=top)
    kernel.ok(f"asked = {list(files)}\n{BUSY}")
    for _ in range(2):
        assert kernel.value(SEEN) == files
    keeping_time(top / "a/b", lambda: write(top, {"a/b/added.csv": "added"}))
    assert kernel.value(SEEN) == files | {"a/b/added.csv": "added"}
    write(top, {"a/b/edited.csv": "EDITED"})
    replace(top / "a/b/replaced.csv", "REPLACED")
    (top / "a/b/deleted.csv").unlink()
    (top / "a/b/renamed.csv").rename(top / "a/moved.csv")
    shutil.rmtree(top / "c")
    write(top, {"c/new.csv": "new"})
    on_host = {str(path.relative_to(top)): path.read_text() for path in top.rglob("*.csv")}
    assert kernel.value(SEEN) == on_host


def test_a_file_that_has_been_read_is_withheld_as_soon_as_there_is_cause(kernels, tmp_path):
    names = ("key/x", "ignored/in/x", "edited/x", "environment/in/x", "linked/x")
    files = {f"{name}.csv": "x" * len(KEY) for name in ("a/b/warm", *names)}
    write(top := tmp_path / "work", files | {"edited/.cellwallignore": "y.csv"})
    let_settle()
    kernel = kernels.start(folder=top, ask=False)
    kernel.ok(f"asked = {list(files)}\n{BUSY}")
    causes = (
        lambda: keeping_time(top / "key/x.csv", lambda: write(top, {"key/x.csv": KEY})),
        lambda: write(top, {"ignored/.cellwallignore": "x.csv"}),
        lambda: write(top, {"edited/.cellwallignore": "x.csv"}),
        lambda: write(top, {"environment/pyvenv.cfg": ""}),
        lambda: (top / "linked").symlink_to((top / "linked").rename(tmp_path / "elsewhere")),
    )
    for name, cause in zip(names, causes, strict=True):
        assert kernel.value(SEEN) == kernel.value(SEEN) == files
        cause()
        del files[f"{name}.csv"]
        assert kernel.value(SEEN) == files


def test_a_withdrawn_grant_ends_for_files_that_have_been_read(kernels, project, folder):  # noqa: F811
    write(folder, {"a/b/warm.csv": ""})
    let_settle()
    kernel, read = kernels.start(folder=folder), "open('../data/raw/x.csv').read()"
    grant = allow(kernel, kernel.run(read))
    kernel.ok(f"{BUSY}\nheld, raw = os.open('../data/raw/x.csv', 0), os.open('../data/raw', 0)")
    uses = (read, "os.pread(held, 9, 0)", "os.open('x.csv', 0, dir_fd=raw)", "os.listdir(raw)[0]")
    assert {kernel.run(each).status for each in uses} == {"ok"}
    cellwall("grants", "revoke", grant["id"])
    assert {kernel.run(each).status for each in uses} == {"error"}


def test_folders_that_are_held_live_on_through_sleep_and_undo(tmp_path, backend):
    with Oracle(tmp_path, "pending", steps=20, **backend) as oracle:
        oracle.edit(lambda top: write(top, {"a/b/warm.csv": "", "kept/x.csv": "x", "theirs/x.csv": ""}))
        look = "[sorted(os.listdir(each)) for each in held], sorted(os.listdir())"
        oracle.ok("import os; os.mkdir('mine'); held = [os.open('kept', 0), os.open('mine', 0)]")
        oracle.ok(f"{BUSY}\nos.mkdir('late'); held += os.open('late', 0), os.open('theirs', 0)")
        # Enough for those that nothing holds to be forgotten.
        oracle.ok("os.rmdir('mine'); os.rmdir('late')\nfor _ in range(2100): os.mkdir('n'); os.rmdir('n')")
        oracle.ok("[os.path.isdir(each) for each in held]")
        oracle.hibernate()
        oracle.ok(f"{BUSY}\n{look}")
        with oracle.undone():
            oracle.ok("os.mkdir('late')")
        oracle.ok("[os.path.isdir(each) for each in held]")


def test_a_kernel_wakes_though_a_folder_that_it_holds_was_removed_meanwhile(kernels, tmp_path):
    write(top := tmp_path / "work", {"a/b/warm.csv": "", "c/d/x.csv": "x"})
    kernel = kernels.start(folder=top)
    kernel.ok(f"{BUSY}\nheld, file = os.open('a/b', 0), open('c/d/x.csv')\n%hibernate")
    for name in "ac":
        shutil.rmtree(top / name)
    assert kernel.value("file.read(), os.listdir(held), os.listdir()") == ("x", [], [])


@pytest.mark.gvisor_only
def test_the_sandbox_keeps_all_its_cores(kernels, tmp_path):
    write(top := tmp_path / "work", {"a/b/warm.csv": ""})
    kernel = kernels.start(folder=top)

    def cores():
        processes = psutil.Process(kernel.pid).children(recursive=True)
        return {len(os.sched_getaffinity(thread.id)) for each in processes for thread in each.threads()}

    kernel.ok("1")
    before = cores()
    kernel.ok(BUSY)
    assert cores() == before


class Guest:
    """Asks as Linux does."""

    def __init__(self, top):
        source = Source()
        source.tree.users.branches = {"top": Branch(str(top), {"": None}, (), lambda path: False)}
        self.fuse = Fuse(FileSystem(source), owner=0, largest=1 << 16)
        self.top = struct.unpack_from("Q", self.ask(Op.LOOKUP, 1, b"top\0"))[0]

    def ask(self, operation, node, body):
        return self.fuse.answer(memoryview(struct.pack("IIQQ16x", 0, operation, 1, node) + body))[1]

    def next_entry(self, handle, offset):
        answer = self.ask(Op.READDIRPLUS, self.top, struct.pack("QqI", handle, offset, 200))
        offset, length = struct.unpack_from("8xQI", answer, 128) if len(answer) > 128 else (0, 0)
        return offset, answer[152 : 152 + length].decode()


@pytest.mark.parametrize("handle", [0, 7])
def test_a_listing_has_no_gap_for_a_withheld_file_and_can_be_taken_up_anywhere(tmp_path, handle):
    write(tmp_path, {"a.csv": "", "b.csv": "", "key.csv": KEY, ".env": "", "c.csv": ""})
    guest, entries = Guest(tmp_path), [(0, "")]
    while (entry := guest.next_entry(handle, entries[-1][0]))[1]:
        entries.append(entry)
    assert sorted(name for _, name in entries[1:]) == [".", "..", "a.csv", "b.csv", "c.csv"]
    assert [offset & 0xFFFFFFFF for offset, _ in entries] == list(range(6))
    assert Guest(tmp_path).next_entry(handle, entries[3][0]) == entries[4]


@pytest.mark.parametrize("can_tell", [True, False])
def test_folders_are_counted_unless_there_is_another_way_to_know_them(tmp_path, can_tell):
    guest = Guest(tmp_path)
    guest.fuse.files.find_held = lambda: {1, guest.top} if can_tell else None
    answers = [guest.ask(Op.OPENDIR, guest.top, bytes(8)) for _ in range(1000)]
    assert answers[0] and bool(answers[-1]) != can_tell
    assert [
        each.path
        for each in {*guest.fuse.files.nodes.open, *guest.fuse.files.uncounted_folders()}
        if each.path
    ] == ["top"]
