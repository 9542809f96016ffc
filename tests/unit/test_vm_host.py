"""The host's side of a microVM against bytes that a hostile guest or QEMU could send."""

import asyncio
import errno
import os
import socket
import subprocess
import sys
from contextlib import contextmanager

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cellwall.backends.microvm import extents
from cellwall.backends.microvm.console import Console
from cellwall.backends.microvm.monitor import MachineError, Monitor
from cellwall.backends.microvm.plan import Plan
from cellwall_guest.protocol import microvm as wire
from cellwall_guest.protocol.microvm import Operation


@contextmanager
def file_server(folder, shared):
    """The real process, with a Unix socket in the place of the guest's connection."""
    folder.mkdir()
    unused = {
        "programs": "",
        "accel": "",
        "memory": 0,
        "cpus": 0,
        "root_disk": "",
        "disk": 0,
        "snapshot": None,
    }
    Plan(os.getpid(), [], [], **unused, command=[], env={}, shared={"inputs": str(shared)}).write(folder)
    (control, its_control), (guest, its_guest) = socket.socketpair(), socket.socketpair()
    command = [
        sys.executable,
        "-m",
        "cellwall.backends.microvm.file_server",
        "0",
    ]  # Nothing asks the supervisor.
    with subprocess.Popen(command, cwd=folder, stdin=its_control), control, guest, its_control, its_guest:
        socket.send_fds(control, [b"."], [its_guest.fileno()])
        guest.settimeout(60)
        with guest.makefile("rb") as answers:

            def ask(operation, path, identity=0, offset=0, size=100):
                guest.sendall(wire.REQUEST.pack(operation, identity, offset, size, len(path)) + path)
                error, length = wire.ANSWER.unpack(answers.read(wire.ANSWER.size))
                return error or answers.read(length)

            yield ask


def test_the_file_server_reaches_nothing_but_what_is_shared(tmp_path):
    (shared := tmp_path / "shared").mkdir()
    (canary := tmp_path / "canary").write_text("secret")
    (shared / "big").write_bytes(bytes(1 << 20))
    (shared / "up").symlink_to(tmp_path)
    (shared / "back").symlink_to("..")
    os.mkfifo(shared / "fifo")
    ways = [str(canary), "../canary", "up/canary", "back/canary", "../../../../../../../.." + str(canary)]
    assert [(shared / way).read_text() for way in ways] == ["secret"] * len(ways)
    with file_server(tmp_path / "instance", shared) as ask:
        for way in ways:
            assert ask(Operation.READ, os.fsencode(os.path.join("/inputs", way))) == errno.ENOENT
        assert ask(Operation.LIST, b"/inputs/../..") == b"\x04inputs\0"
        assert ask(Operation.READ, b"/inputs/fifo") == errno.ESTALE

        @given(
            st.integers(0, 5),
            st.sampled_from([b"", b"\0", b"/" * 9000, b"/inputs", b"/inputs/big"]),
            *[st.integers(0, 2**64 - 1)] * 2,
        )
        def survives(operation, path, identity, offset):
            answer = ask(operation, path, identity, offset, 2**32 - 1)
            assert isinstance(answer, int) or len(answer) <= wire.WINDOW

        survives()
        assert ask(Operation.READ, b"/inputs/big", size=2**32 - 1) == bytes(wire.WINDOW)


def test_a_sparse_file_is_packed_without_its_holes(tmp_path):
    with open(tmp_path / "source", "w+b", buffering=0) as source, open(tmp_path / "copy", "w+b") as copy:
        source.truncate(64 << 20)
        for offset in (0, 5 << 20, 60 << 20):
            os.pwrite(source.fileno(), os.urandom(10_000), offset)
        extents.pack(source.fileno(), packed := tmp_path / "packed")
        extents.unpack(packed, copy.fileno())
        assert (tmp_path / "copy").read_bytes() == (tmp_path / "source").read_bytes()
        assert packed.stat().st_size < 1 << 20
        for size in (20_000, 20, 3):
            os.truncate(packed, size)
            with pytest.raises(OSError, match="cut short"):
                extents.unpack(packed, copy.fileno())


@pytest.mark.parametrize(
    ("said", "cause"),
    [
        (b"x" * 100_000, "too long"),
        (b"[" * 50_000 + b"\n", "cannot be read"),
        (b"7\n", "cannot be read"),
        (b"", "ended"),
    ],
    ids=["long", "nested", "not an object", "nothing"],
)
def test_the_monitor_bounds_what_qemu_says(said, cause):
    async def ask():
        ours, qemu = socket.socketpair()
        with ours, qemu:
            ours.setblocking(False)
            qemu.sendall(said)
            qemu.shutdown(socket.SHUT_WR)
            await Monitor(ours).call("stop")

    with pytest.raises(MachineError, match=cause):
        asyncio.run(ask())


def test_the_cause_of_a_panic_is_kept_and_its_dump_is_not():
    async def hear(text):
        (serial, guest), (errors, qemu) = socket.socketpair(), socket.socketpair()
        with serial, errors:
            console = Console(serial, errors.fileno())
            with guest, qemu:
                guest.sendall(text + b"[ 9.1] stack\r\n" * 1000)
            return console.close(), console.ran_out_of_memory

    panic = b"[ 9.0] Kernel panic - not syncing: "
    agent_died = b"ImportError: no zmq\n" + panic + b"Attempted to kill init! exitcode=0x100\r\n"
    assert asyncio.run(hear(agent_died)) == ("ImportError: no zmq", False)
    assert asyncio.run(hear(panic + b"Out of memory: panic_on_oom is enabled\r\n"))[1]
