"""Answers FUSE requests for one guest's file system. The layouts are those of Linux's `fuse.h`, at 7.31.

With gVisor they come from the host's Linux. A microVM relays its own, so every byte is taken as hostile.

gVisor opens every folder on the way to every file. After 1,000 such opens Linux, from 5.14 on, is told to
send no more, and a snapshot finds the folders that are held among gVisor's descriptors. Files' opens cannot
be spared so: the host would not learn that a written file is closed, and could not stop a cell as it opens a
conflict.
"""

import errno
import logging
import os
import stat
import struct
import time
from collections import deque
from collections.abc import Callable

from cellwall.model.errors import SandboxError
from cellwall.workspace.inbound.file_system import FileSystem
from cellwall.workspace.inbound.listing import Listing
from cellwall.workspace.inbound.nodes import Node
from cellwall.workspace.inbound.stops import Stopped
from cellwall.workspace.inbound.trace import Depth
from cellwall.workspace.inbound.tree import Found
from cellwall.workspace.inbound.users_files import failure
from cellwall.workspace.inbound.withheld import TryAgain, Wanted
from cellwall_guest.protocol.fuse import TRY_AGAIN, UNANSWERED, Op

_log = logging.getLogger(__name__)
HEADER = struct.Struct("IIQQ16x")
_OUT = struct.Struct("IiQ")
_ATTRIBUTES = struct.Struct("QQQqqqIIIIIIIII4x")
_ENTRY, _NAME = struct.Struct("QQQQII"), struct.Struct("QQII")
_RANGE = struct.Struct("QqI")
_OPENED = struct.Struct("QI4x")
_SETTING = struct.Struct("I4x8xq8x8xq8x4xI4xI")
_NO_ENTRY = bytes(_ENTRY.size + _ATTRIBUTES.size)
_ASYNC_READ, _ATOMIC_O_TRUNC, _BIG_WRITES = 1, 1 << 3, 1 << 5
_AUTO_INVAL_DATA, _DO_READDIRPLUS, _MAX_PAGES = 1 << 12, 1 << 13, 1 << 22
_FEATURES = _ASYNC_READ | _ATOMIC_O_TRUNC | _BIG_WRITES | _AUTO_INVAL_DATA | _DO_READDIRPLUS | _MAX_PAGES
_DIRECT, _KEEP_CACHE = 1, 2
_SET_MODE, _SET_SIZE, _SET_MTIME, _SET_MTIME_NOW = 1, 1 << 3, 1 << 5, 1 << 8
_NO_REPLACE = 1
_KEPT_FOR = 0.1  # For how many seconds Linux may answer from what it was last told.
_SLOWEST_CLOCK_TICK = 0.02
_MOST_LISTINGS = 256
_MOST_FOLDER_OPENINGS = 1000  # Until then, to count them costs less than to find them out for each snapshot.
# Too short to be an entry. After an empty answer, Linux would keep the listing of a folder with no handle.
_UNCACHED_END = bytes(8)
_MOST_ASKED = 3  # For one name: the project, and then where a link in it leads.

_Handler = Callable[[int, memoryview], bytes]


def _names(body: memoryview) -> list[str]:
    return os.fsdecode(bytes(body)).split("\0")


def _umask() -> int:
    with open("/proc/self/status") as status:
        return next(int(line.split()[1], 8) for line in status if line.startswith("Umask:"))


class Fuse:
    def __init__(self, files: FileSystem, *, owner: int, largest: int, keeps_numbers: bool = False) -> None:
        """`owner` is the guest's user, as Linux sees it. `largest` is the most bytes of one read or write."""
        self.files = files
        self.keeps_numbers = keeps_numbers  # Whether the Linux that asks is part of the guest's snapshots.
        self.syncs = True  # Whether `fsync` reaches the disk. Not when the host itself asks for a flush.
        # Makes Linux forget what it knows of a node's size, time and mode, where it can be told to.
        self.outdate: Callable[[int], None] | None = None
        # gVisor opens each file that a program names, and looks up all that it lists. Linux does neither.
        self._look = Depth.TIME if keeps_numbers else Depth.KIND
        self._may_ask = False
        self._owner = owner
        self._largest = largest
        self._umask = _umask()
        self._listings: dict[int, Listing] = {}
        self._folder_openings = 0
        self._told: deque[tuple[float, Node, Found]] = deque()
        self._told_until = 0.0
        # These are most of gVisor's requests, and seldom need to know of other kernels' changes.
        self._holding: dict[int, _Handler] = {
            Op.OPEN: self._open,
            Op.OPENDIR: self._open_folder,
            Op.RELEASE: self._release,
            Op.RELEASEDIR: self._release,
        }
        self._looking: dict[int, _Handler] = {
            Op.LOOKUP: self._look_up,
            Op.GETATTR: lambda number, body: self._attributes_of(files.node(number)),
            Op.READLINK: lambda number, body: os.fsencode(files.read_link(files.node(number))),
            Op.READ: self._read,
            Op.STATFS: self._measure,
            Op.FSYNC: self._sync,
            Op.INIT: self._greet,
            Op.IOCTL: self._refuse_ioctl,
            Op.READDIRPLUS: self._list,
        }
        self._changing: dict[int, _Handler] = {
            Op.SETATTR: self._set_attributes,
            Op.SYMLINK: self._make_link,
            Op.MKNOD: self._make_node,
            Op.MKDIR: self._make_folder,
            Op.UNLINK: lambda number, body: self._remove(number, body, is_folder=False),
            Op.RMDIR: lambda number, body: self._remove(number, body, is_folder=True),
            Op.RENAME: lambda number, body: self._rename(number, body[:8], body[8:]),
            Op.LINK: self._link,
            Op.WRITE: self._write,
            Op.CREATE: self._create,
            Op.FALLOCATE: self._allocate,
            Op.RENAME2: lambda number, body: self._rename(number, body[:12], body[16:]),
        }

    def answer(self, request: memoryview) -> list[bytes]:
        """Its parts; none if it wants no answer. `request` has at least a header."""
        withheld = self.files.withheld
        for _ in range(_MOST_ASKED if withheld else 0):
            try:
                return self._answer(request, may_ask=True)
            except Wanted as wanted:
                # The program waits in its call, and so does any other that needs this thread.
                try:
                    if not (withheld and withheld.ask(wanted.wish)):
                        break
                except TryAgain:
                    return [_OUT.pack(_OUT.size, -TRY_AGAIN, HEADER.unpack_from(request)[2])]
        return self._answer(request, may_ask=False)

    def _answer(self, request: memoryview, *, may_ask: bool) -> list[bytes]:
        self._may_ask = may_ask
        _, operation, unique, number = HEADER.unpack_from(request)
        if operation in UNANSWERED:
            return []
        error, answer, tree = 0, b"", self.files.tree
        try:
            with tree.lock:
                body = request[HEADER.size :]
                if handler := self._holding.get(operation):
                    answer = handler(number, body)
                elif handler := self._looking.get(operation):
                    tree.catch_up()
                    answer = handler(number, body)
                elif operation == Op.SETATTR and not body[0] & (_SET_MODE | _SET_SIZE | _SET_MTIME):
                    tree.catch_up()
                    answer = self._attributes_of(self.files.node(number))
                elif handler := self._changing.get(operation):
                    with self.files.editor.changing():
                        answer = handler(number, body)
                else:
                    error = errno.ENOSYS
        except Wanted:
            raise
        except Stopped as stopped:
            if may_ask and stopped.stop.wish and self.files.access and self.files.access.withheld.is_on:
                self.files.access.stops.met.pop(stopped.path, None)
                raise Wanted(stopped.stop.wish) from None
            error = errno.EACCES
        except OSError as problem:
            error = problem.errno or errno.EIO
        except (struct.error, IndexError, OverflowError, ValueError):
            error = errno.EINVAL
        except SandboxError:
            error = errno.EIO
        except Exception:
            _log.exception("A sandbox's request about its files could not be answered")
            error = errno.EIO
        return [_OUT.pack(_OUT.size + len(answer), -error, unique), answer]

    @property
    def may_be_out_of_date(self) -> bool:
        """Needs no lock."""
        return self._told_until > time.monotonic()

    def out_of_date_for(self) -> float:
        """For how many more seconds the guest may be told something that is no longer so."""
        tree, stale = self.files.tree, 0.0
        with tree.lock:
            tree.catch_up()
            now = time.monotonic()
            for node, (until, told) in {each[1]: each[::2] for each in self._told if each[0] > now}.items():
                if node.is_orphan or self.files.is_own(node):
                    # Linux would open a lost folder unasked, and miss what has its name now.
                    if node in (self.files.nodes.lost_folders or ()) and tree.find(node.path):
                        stale = max(stale, until)
                    continue
                found = tree.find(node.path)
                is_another = found is None or found.identity != node.found.identity
                if is_another or (found and (found.mode, *found[2:4]) != (told.mode, *told[2:4])):
                    if is_another or self.outdate is None:
                        stale = max(stale, until)
                    else:
                        self.outdate(node.number)
        return stale - time.monotonic()

    def _pack(self, node: Node, found: Found) -> bytes:
        now, told = time.monotonic(), self._told
        while told and told[0][0] < now:
            told.popleft()
        self._told_until = now + _KEPT_FOR + _SLOWEST_CLOCK_TICK
        told.append((self._told_until, node, found))
        seconds, nanoseconds = divmod(found.mtime, 10**9)
        return _ATTRIBUTES.pack(
            node.number,
            found.size,
            -(-found.size // 512),
            *(seconds, seconds, seconds, nanoseconds, nanoseconds, nanoseconds),
            found.mode,
            found.links,
            self._owner,
            self._owner,
            0,
            4096,
        )

    def _kept_for(self) -> int:
        return int(_KEPT_FOR * 1e9) if self.files.restoring is None else 0

    def _entry(self, node: Node, *, is_kept: bool = True) -> bytes:
        found = self.files.attributes(node) if node.is_astray else node.found
        kept = self._kept_for() if is_kept else 0
        return _ENTRY.pack(node.number, 0, 0, 0, kept, kept) + self._pack(node, found)

    def _entry_at(self, path: str) -> bytes:
        if (node := self.files.look_up(path)) is None:
            raise failure(errno.ENOENT)
        return self._entry(node)

    def _attributes_of(self, node: Node) -> bytes:
        found = self.files.attributes(node)
        self.files.note(node.path, node, self._look)
        return struct.pack("QI4x", 0, self._kept_for()) + self._pack(node, found)

    def _greet(self, number: int, body: memoryview) -> bytes:
        largest = self._largest
        return struct.pack("IIIIHHIIH34x", 7, 31, largest, _FEATURES, 1024, 768, largest, 1, largest >> 12)

    def _look_up(self, number: int, body: memoryview) -> bytes:
        files = self.files
        if files.trace.hears(path := files.child(number, _names(body)[0])):
            raise failure(errno.ENOENT)
        if (node := files.look_up(path)) is None and self._may_ask and files.withheld:
            files.withheld.check_name(path)
        files.note(path, node, self._look)
        if node is None:
            raise failure(errno.ENOENT)
        return self._entry(node)

    def _open(self, number: int, body: memoryview) -> bytes:
        flags = struct.unpack_from("I", body)[0]
        handle, is_cached = self.files.open(self.files.node(number), flags)
        return _OPENED.pack(handle, _how_opened(flags) | (_KEEP_CACHE if is_cached else 0))

    def _open_folder(self, number: int, body: memoryview) -> bytes:
        """gVisor opens every folder on the way to every file. After one ENOSYS, Linux asks no more."""
        self._folder_openings += 1
        if self.files.counts_folders and self._folder_openings % _MOST_FOLDER_OPENINGS == 0:
            self.files.stop_counting_folders()
        if not self.files.counts_folders:
            raise failure(errno.ENOSYS)
        return self._open(number, body)

    def _release(self, number: int, body: memoryview) -> bytes:
        self._listings.pop(handle := struct.unpack_from("Q", body)[0], None)
        self.files.release(handle)
        return b""

    def _read(self, number: int, body: memoryview) -> bytes:
        _, offset, size = _RANGE.unpack_from(body)
        return self.files.read(self.files.node(number), offset, min(size, self._largest))

    def _write(self, number: int, body: memoryview) -> bytes:
        _, offset, size = _RANGE.unpack_from(body)
        return struct.pack("I4x", self.files.write(self.files.node(number), offset, body[40 : 40 + size]))

    def _allocate(self, number: int, body: memoryview) -> bytes:
        offset, size, mode = struct.unpack_from("8xqqI", body)
        if mode:
            raise failure(errno.EOPNOTSUPP)
        self.files.truncate(self.files.node(number), offset + size, only_grows=True)
        return b""

    def _sync(self, number: int, body: memoryview) -> bytes:
        node, shared = self.files.node(number), self.files.tree.shared
        if self.syncs and node in self.files.written and node.fd >= 0 and shared is not None:
            os.fdatasync(node.fd)
            shared.log.sync()
        return b""

    def _measure(self, number: int, body: memoryview) -> bytes:
        total, left = self.files.access.room.total_and_left() if self.files.access else (0, 0)
        return struct.pack(
            "QQQQQIII28x", total >> 12, left >> 12, left >> 12, 1 << 32, 1 << 32, 4096, 255, 4096
        )

    def _refuse_ioctl(self, number: int, body: memoryview) -> bytes:
        raise failure(errno.ENOTTY)

    def _list(self, number: int, body: memoryview) -> bytes:
        handle, start, room = _RANGE.unpack_from(body)
        folder, mark = self.files.node(number), 0
        if start == 0 and self._may_ask and self.files.withheld and not folder.is_orphan:
            self.files.withheld.check_listing(folder.path)
        if not handle:  # The upper half of its offsets then tells one listing from another.
            mark = (start >> 32 or self.files.nodes.new_number() % (1 << 30) + 1) << 32
            handle, start = -mark, start & 0xFFFFFFFF
        if start == 0 or handle not in self._listings:
            if len(self._listings) >= _MOST_LISTINGS:
                del self._listings[next(iter(self._listings))]
            self._listings[handle] = Listing(self.files, folder)
            self.files.trace.note_listing(folder.path)
        # A program's later look at an entry must reach the trace.
        is_kept = not (self.files.trace.is_on and self.keeps_numbers)
        answer, room = bytearray(), min(room, self._largest)
        for place, name, node in self._listings[handle].after(max(start, 0)):
            padded = (encoded := os.fsencode(name)) + bytes(-len(encoded) % 8)
            if len(answer) + len(_NO_ENTRY) + _NAME.size + len(padded) > room:
                break
            answer += _NO_ENTRY if node is folder else self._entry(node, is_kept=is_kept)
            answer += _NAME.pack(node.number, mark | place, len(encoded), node.found.mode >> 12) + padded
        if not answer:
            self._listings[handle].close()  # A folder may stay open long after it has been read.
        return bytes(answer) or (b"" if self.files.counts_folders else _UNCACHED_END)

    def _set_attributes(self, number: int, body: memoryview) -> bytes:
        which, size, seconds, nanoseconds, mode = _SETTING.unpack_from(body)
        files, node = self.files, self.files.node(number)
        if which & _SET_SIZE:
            files.truncate(node, size)
        fields = {"mode": mode & 0o777} if which & _SET_MODE else {}
        if which & _SET_MTIME and not which & _SET_SIZE:
            seconds = max(-(1 << 31), min(seconds, 1 << 33))
            fields["mtime"] = (
                time.time_ns() if which & _SET_MTIME_NOW else seconds * 10**9 + nanoseconds % 10**9
            )
        if fields and not files.is_own(node) and (found := files.nodes.look_again(node)) is not None:
            files.editor.set_attributes(node.path, found, fields)
        elif "mode" in fields:
            node.found = node.found._replace(mode=stat.S_IFMT(node.found.mode) | fields["mode"])
        return self._attributes_of(node)

    def _create(self, number: int, body: memoryview) -> bytes:
        flags, mode = struct.unpack_from("II", body)
        node, handle = self.files.create(
            self.files.child(number, _names(body[16:])[0]), mode & ~self._umask, flags
        )
        return self._entry(node) + _OPENED.pack(handle, _how_opened(flags))

    def _make_node(self, number: int, body: memoryview) -> bytes:
        mode, path = (
            struct.unpack_from("I", body)[0] & ~self._umask,
            self.files.child(number, _names(body[16:])[0]),
        )
        if stat.S_ISREG(mode):
            self.files.release(self.files.create(path, mode, os.O_WRONLY)[1])
        elif stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode):
            self.files.editor.make(path, mode)
        else:
            raise failure(errno.EPERM)
        return self._entry_at(path)

    def _make_folder(self, number: int, body: memoryview) -> bytes:
        mode, path = (
            struct.unpack_from("I", body)[0] & ~self._umask,
            self.files.child(number, _names(body[8:])[0]),
        )
        self.files.editor.make(path, stat.S_IFDIR | mode & 0o777)
        return self._entry_at(path)

    def _make_link(self, number: int, body: memoryview) -> bytes:
        name, target, *_ = _names(body)
        if not 0 < len(target) < 4096:
            raise failure(errno.ENAMETOOLONG)
        self.files.editor.make(path := self.files.child(number, name), stat.S_IFLNK | 0o777, target)
        return self._entry_at(path)

    def _link(self, number: int, body: memoryview) -> bytes:
        node, path = (
            self.files.node(struct.unpack_from("Q", body)[0]),
            self.files.child(number, _names(body[8:])[0]),
        )
        found = self.files.present(node)
        self.files.editor.link(node.path, found, path)
        return self._entry_at(path)

    def _remove(self, number: int, body: memoryview, *, is_folder: bool) -> bytes:
        self.files.remove(self.files.child(number, _names(body)[0]), is_folder)
        return b""

    def _rename(self, number: int, head: memoryview, names: memoryview) -> bytes:
        folder, flags = int.from_bytes(head[:8], "little"), int.from_bytes(head[8:], "little")
        if flags & ~_NO_REPLACE:
            raise failure(errno.EINVAL)
        name, target, *_ = _names(names)
        self.files.rename(self.files.child(number, name), self.files.child(folder, target), not flags)
        return b""


def _how_opened(flags: int) -> int:
    """What is only written need not pass through the guest's cache."""
    return _DIRECT if flags & os.O_ACCMODE == os.O_WRONLY else 0
