"""The operations of FUSE that Cellwall's file systems know, with the numbers of Linux's `fuse.h`."""

from enum import IntEnum


class Op(IntEnum):
    LOOKUP = 1
    FORGET = 2
    GETATTR = 3
    SETATTR = 4
    READLINK = 5
    SYMLINK = 6
    MKNOD = 8
    MKDIR = 9
    UNLINK = 10
    RMDIR = 11
    RENAME = 12
    LINK = 13
    OPEN = 14
    READ = 15
    WRITE = 16
    STATFS = 17
    RELEASE = 18
    FSYNC = 20
    INIT = 26
    OPENDIR = 27
    READDIR = 28
    RELEASEDIR = 29
    CREATE = 35
    INTERRUPT = 36
    IOCTL = 39
    BATCH_FORGET = 42
    FALLOCATE = 43
    READDIRPLUS = 44
    RENAME2 = 45


TRY_AGAIN = 85  # ERESTART, which no file system gives otherwise. See `agent.retrying`.
UNANSWERED = frozenset({Op.FORGET, Op.INTERRUPT, Op.BATCH_FORGET})
