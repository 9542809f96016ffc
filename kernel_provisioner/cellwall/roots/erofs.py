"""Writes the folders and inodes of an EROFS file system, after the files' bytes.

EROFS is the one kind of root in which gVisor sees owners that the host's user could not give a file.
mkfs.erofs would need the image unpacked on the host. The same tree must always give the same bytes, since a
snapshot holds positions on its disk, and a cluster's node makes its own copy.
"""

import os
import stat
import struct
from collections import Counter
from collections.abc import Iterator
from typing import BinaryIO

from cellwall.roots.tree import Node
from cellwall_guest.protocol.users import outer

BLOCK_BITS = 12
BLOCK = 1 << BLOCK_BITS
_MAGIC, _SUPERBLOCK_AT = 0xE0F5E1E2, 1024
_SUPERBLOCK = struct.Struct("<I8xBxHQ12xII")  # Magic, block size, root, inodes, blocks, the inodes' block.
_INODE = struct.Struct("<H2xH2xQIIIIQII16x")  # In its extended form, with its data in whole blocks.
_ENTRY = struct.Struct("<QHBx")
_SLOTS = _INODE.size // 32  # An inode is named by its place, in slots.
_KINDS = {stat.S_IFREG: 1, stat.S_IFDIR: 2, stat.S_IFIFO: 5, stat.S_IFLNK: 7}


def pad(file: BinaryIO, size: int) -> None:
    file.write(bytes(-size % BLOCK))


def _listing(entries: list[tuple[bytes, int, int]]) -> Iterator[bytes]:
    """Each block has its entries, and then their names."""
    while entries:
        count = used = 0
        while count < len(entries) and (used := used + _ENTRY.size + len(entries[count][0])) <= BLOCK:
            count += 1
        heads, place = [], count * _ENTRY.size
        for name, number, kind in entries[:count]:
            heads.append(_ENTRY.pack(number, place, kind))
            place += len(name)
        block = b"".join([*heads, *(name for name, _, _ in entries[:count])])
        del entries[:count]
        yield block.ljust(BLOCK, b"\0") if entries else block


def finish(file: BinaryIO, top: Node, own: tuple[int, int]) -> None:
    """From the file's present position, a block's start. `own` are the ids of the sandbox's user."""
    nodes, numbers, parents, links = [top], {top: 1}, {top: top}, Counter({top: 1})
    for folder in nodes:
        for _, node in sorted(folder.children.items()):
            links[node] += 1
            if node not in numbers:
                numbers[node] = len(numbers) + 1
                nodes.append(node)
            if node.is_folder:
                parents[node] = folder
                links[folder] += 1
    table = [bytes(_INODE.size)]  # No inode has the number 0, which programs take for a deleted entry.
    for node in nodes:
        size, block, data = node.size, node.block, os.fsencode(node.target)
        if node.is_folder:
            named = {".": node, "..": parents[node]} | node.children
            entries = [
                (os.fsencode(name), numbers[each] * _SLOTS, _KINDS[stat.S_IFMT(each.mode)])
                for name, each in named.items()
            ]
            data = b"".join(_listing(sorted(entries)))
        if data:
            size, block = len(data), file.tell() // BLOCK
            file.write(data)
            pad(file, size)
        owners = outer(node.uid, own[0]), outer(node.gid, own[1])
        time = int(node.mtime), int(node.mtime % 1 * 1e9)
        count = links[node] + node.is_folder
        table.append(_INODE.pack(1, node.mode, size, block, numbers[node], *owners, *time, count))
    start = file.tell() // BLOCK
    pad(file, file.write(b"".join(table)))
    blocks = file.truncate() // BLOCK
    file.seek(_SUPERBLOCK_AT)
    file.write(_SUPERBLOCK.pack(_MAGIC, BLOCK_BITS, _SLOTS, len(nodes), blocks, start))
    file.flush()
