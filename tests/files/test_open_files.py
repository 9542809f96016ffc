"""Files that a cell holds open behave as on the stock kernel, also across sleep and undo."""

import pytest

from support.oracle import Oracle
from support.projects import replace, write

HOLD = """
import mmap, os, shutil, tempfile
os.makedirs("work"); scratch = tempfile.TemporaryFile(dir="."); scratch.write(b"scratch"); scratch.flush()
log = open("work/a.log", "a"); theirs = open("theirs.bin", "rb"); folder = os.open("work", os.O_RDONLY)
shared = open("mapped.bin", "w+b"); shared.truncate(8192)
mapped = mmap.mmap(shared.fileno(), 0); private = mmap.mmap(theirs.fileno(), 0, access=mmap.ACCESS_COPY)
mapped[:2] = b"ab"; private[:1] = b"X"
"""
LOOK = """
log.write("x"); log.flush(); mapped[2] += 1; scratch.write(b"!"); scratch.seek(0); theirs.seek(0)
scratch.read(), theirs.read(), mapped[:3], private[:], os.pread(shared.fileno(), 3, 0), os.fstat(log.fileno()).st_size
"""


@pytest.mark.microvm
@pytest.mark.parametrize("mode", ["pending", "granted"])
def test_files_that_have_lost_their_names_live_on_through_sleep(tmp_path, backend, mode):
    with Oracle(tmp_path, mode, **backend) as oracle:
        oracle.edit(lambda folder: write(folder, {"theirs.bin": "old"}))
        oracle.ok(HOLD)
        oracle.ok(LOOK)
        oracle.hibernate()
        oracle.edit(lambda folder: replace(folder / "theirs.bin", "newer"))
        oracle.ok(LOOK)
        oracle.ok("shutil.rmtree('work'); os.remove('mapped.bin'); open('mapped.bin', 'w').write('another')")
        for _ in range(2):
            oracle.hibernate()
            oracle.ok(LOOK)


@pytest.mark.parametrize("mode", ["pending", "granted"])
def test_hard_links_pipes_and_a_working_folder_that_is_gone(tmp_path, backend, mode):
    with Oracle(tmp_path, mode, **backend) as oracle:
        oracle.ok("""
import os
home = os.getcwd(); open("a.tmp", "w").write("1"); os.link("a.tmp", "a.csv"); open("a.tmp", "a").write("2")
seen = os.stat("a.csv").st_nlink, open("a.csv").read(); os.remove("a.tmp")
os.mkfifo("pipe"); pipe = os.open("pipe", os.O_RDWR); os.write(pipe, b"3"); seen += (os.read(pipe, 1),)
os.close(pipe); os.remove("pipe"); seen
""")
        oracle.ok("os.mkdir('gone'); gone = os.open('gone', os.O_RDONLY); os.rmdir('gone')")
        oracle.hibernate()
        oracle.ok("os.listdir(gone), sorted(os.listdir())")


@pytest.mark.gvisor_only
def test_a_child_that_holds_a_deleted_file_keeps_it_through_a_sleep_or_a_named_refusal(kernel):
    """The runsc of 2024 refuses, and that of 2026 saves the file."""
    script = "exec 3>>a 4<a; echo one >&3; rm a; echo; read go; echo two >&3; cat <&4"
    kernel.ok(f"from subprocess import *; child = Popen({script!r}, shell=True, stdin=PIPE, stdout=PIPE)")
    kernel.ok("child.stdout.readline()")
    slept = kernel.run("%hibernate")
    assert slept.status == "ok" or "a child process" in slept.traceback
    assert kernel.value("child.communicate(b'go\\n')[0]\n%hibernate") == b"one\ntwo\n"
