"""A microVM's guest writes its own file requests, so the host must bear any bytes."""

import logging
import os
import random
import struct

import pytest

from cellwall.model.mailbox import Mailbox
from cellwall.model.settings import Settings
from cellwall.store.home import Home
from cellwall.store.ledger import Ledger
from cellwall.workspace.claim import Claim
from cellwall.workspace.files import Workspace
from cellwall.workspace.inbound.file_system import FileSystem, Source
from cellwall.workspace.inbound.fuse import Fuse
from cellwall_guest.protocol.fuse import Op
from support.projects import write
from support.trees import tree

SECRET = "the secret"
NAMES = ["project", "a.csv", "sub", "b.csv", "new", "other", "out", "key", ".env", "secret.txt", "a.csv-wal"]
ODD = ["..", ".", "", "../secret.txt", "sub/../.env", "/", "held", "0", "x" * 300, "\udcff"]


def request(chance, nodes, handles, outside, only_looks):
    def name():
        return os.fsencode(chance.choice(NAMES if chance.random() < 0.85 else [*ODD, str(outside)])) + b"\0"

    def number():
        return chance.choice([0, 0, 1, 5, 4096, 1 << 40, (1 << 63) - 1, -1, -(1 << 63)])

    node, flags = (
        struct.pack("Q", chance.choice(nodes)),
        chance.choice([0, 1, 2, 0o4000, 0o2002, 0o1001][: 6 - only_looks]),
    )
    mode = chance.choice([0o100644, 0o104777, 0o40755, 0o10644, 0o60666, 0])
    span = struct.pack("QqI", chance.choice(handles), number(), chance.choice([0, 9, 4096, (1 << 32) - 1]))
    bodies = {
        **dict.fromkeys((Op.LOOKUP, Op.UNLINK, Op.RMDIR), name()),
        **dict.fromkeys((Op.OPEN, Op.OPENDIR), struct.pack("I4x", flags)),
        **dict.fromkeys((Op.GETATTR, Op.READLINK, Op.READ, Op.STATFS, Op.FSYNC), span),
        **dict.fromkeys((Op.RELEASE, Op.RELEASEDIR, Op.READDIRPLUS), span),
        Op.SETATTR: struct.pack("I12xq16xq20xI16x", chance.getrandbits(10), number(), number(), mode),
        Op.SYMLINK: name() + name(),
        Op.MKNOD: struct.pack("I12x", mode) + name(),
        Op.MKDIR: struct.pack("I4x", mode) + name(),
        Op.RENAME: node + name() + name(),
        Op.LINK: node + name(),
        Op.WRITE: span.ljust(40, b"\0") + b"guest",
        Op.CREATE: struct.pack("II8x", flags, mode) + name(),
        Op.FALLOCATE: struct.pack("8xqqI", number(), number(), 0),
    }
    others = [] if only_looks else [*bodies, Op.WRITE, Op.WRITE, chance.randrange(60)]
    operation = chance.choice([Op.LOOKUP, Op.LOOKUP, Op.OPEN, Op.READ, Op.READ, *others])
    body = bodies.get(operation, b"") if chance.random() < 0.95 else chance.randbytes(chance.randrange(60))
    return operation, struct.pack("IIQQ16x", 40 + len(body), operation, 1, chance.choice(nodes)) + body


def play(top, seed):
    """Gives all that the guest was told."""
    source, settings = Source(), Settings.check({"disk": "16MiB"})
    claim = Claim(id=f"s{seed}", folder=top / "project")
    Workspace(
        home := Home(top / f"state/{seed // 12}"),  # A dozen guests in a row build on each other.
        settings,
        claim,
        home.path / "inputs",
        source,
        Ledger(home, claim.id),
        Mailbox(),
    )
    fuse, chance = Fuse(FileSystem(source), owner=0, largest=1 << 16), random.Random(seed)
    nodes, handles, told = [1], [0], b""
    for step in range(3000):
        operation, sent = request(
            chance, nodes[-12:] + nodes[:3], handles, top / "secret.txt", step % 1000 < 300
        )
        answer = b"".join(fuse.answer(memoryview(sent)))
        told += answer
        if len(answer) > 24 and operation in (Op.LOOKUP, Op.SYMLINK, Op.MKNOD, Op.MKDIR, Op.LINK, Op.CREATE):
            nodes += {struct.unpack_from("Q", answer, 16)[0]} - {*nodes}
        if len(answer) > 24 and operation in (Op.OPEN, Op.CREATE):
            handles.append(struct.unpack("Q8x", answer[-16:])[0])
    fuse.files.close()
    return told


@pytest.mark.parametrize("seeds", [12, pytest.param(1000, marks=pytest.mark.thorough)])
def test_random_requests_change_no_file_of_the_users_and_reveal_no_secret(tmp_path, caplog, seeds):
    shared = {"project/a.csv": "shared", "project/sub/b.csv": "shared"}
    write(tmp_path, shared | {"project/.env": SECRET, "secret.txt": SECRET})
    (tmp_path / "project/out").symlink_to(tmp_path)
    (tmp_path / "project/key").symlink_to(".env")
    before = tree(tmp_path / "project", every_time=True)
    told = b"".join(play(tmp_path, seed) for seed in range(seeds))
    assert tree(tmp_path / "project", every_time=True) == before and SECRET.encode() not in told
    assert sorted(os.listdir(tmp_path)) == ["project", "secret.txt", "state"]
    assert [each.exc_text for each in caplog.records if each.levelno >= logging.ERROR] == []
    # The control: these requests do read what is shared, and do write.
    assert b"shared" in told and b"guest" in told
