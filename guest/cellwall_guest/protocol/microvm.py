"""What host and guest say to each other in a microVM, besides the stream. Both ends import this.

Checkpoints hold guests of earlier releases: a change here needs a new VERSION, and the host must go on
speaking the old ones.
"""

import struct
from enum import IntEnum

VERSION = 2  # Version 1 has no TREE_PORT.

# Below 1024, so that only the guest's root may listen on them.
STREAM_PORT, FILES_PORT, TREE_PORT = 1, 2, 3  # The last carries FUSE, as Linux speaks it.
# vhost-device-vsock stalls under larger writes, and under two-way traffic with no bound.
PIECE, WINDOW = 32 << 10, 128 << 10

# Lines on the serial console. The host sends PLUGGED, and connects once the guest answers READY.
BOOTED, PLUGGED, READY = b"cellwall: booted\n", b"plugged\n", b"cellwall: ready\n"

# The host's first bytes on the stream's port: its time in nanoseconds, and a seed for the random source.
PREAMBLE = struct.Struct("!Q64s")

# On the files' port. A request is followed by its path, and an answer by at most WINDOW bytes.
REQUEST = struct.Struct("!BQQIH")  # Operation, identity or 0, offset, size, length of the path.
ANSWER = struct.Struct("!HI")  # errno, length.
STATUS = struct.Struct("!IQQqI")  # Mode, identity, size, and the time of change in s and ns.


class Operation(IntEnum):
    STATUS = 1
    LIST = 2  # Each entry is a byte for its type, a name and a zero.
    READ = 3
    READ_LINK = 4
