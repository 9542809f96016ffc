"""Every call between the host and the agent, with the type of its result. Both ends use these classes.

A call travels as `{"id", "name", "arguments"}`, and its `data` as a second part. The answer has the same
id and one of `result`, `error` (with `errno`) and `unsupported`; a result of bytes is a second part. A call
with no id gets no answer. A released call never changes its meaning: add another.
"""

import errno
import json
from dataclasses import dataclass
from typing import Any, ClassVar, Generic, TypeVar, get_args

from cellwall_guest.protocol.frames import Lane
from cellwall_guest.protocol.shapes import checked, plain

Result = TypeVar("Result")

# Capabilities in the guest's greeting, besides the names of the calls that it serves.
KERNEL_CHANNEL = "kernel-channel"  # The kernel takes cells on a channel of its own; see `kernel_channel`.
USERS = "users"  # Commands and file calls take a `user`, and commands a terminal.
NO_SUCH_USER = errno.EUSERS
MAX_DATA = 4 << 20


class Call(Generic[Result]):
    name: ClassVar[str]
    lane: ClassVar[Lane]
    result: ClassVar[Any]

    def __init_subclass__(cls, name: str, lane: Lane = Lane.AGENT) -> None:
        cls.name, cls.lane = name, lane
        (cls.result,) = get_args(vars(cls)["__orig_bases__"][0])


# From the host: the sandbox's life.


@dataclass(frozen=True)
class Furnish(Call[None], name="furnish"):
    """Give a clone of the template its disk."""

    disk: int
    installable: bool


@dataclass(frozen=True)
class Configure(Call[None], name="configure"):
    message_limit: int
    mounts: dict[str, str]  # A guest path, and its name under `paths.MOUNTS`.


@dataclass(frozen=True)
class SetVariables(Call[None], name="set_variables"):
    """For the commands of every user of an image."""

    env: dict[str, str]


@dataclass(frozen=True)
class Vitals:
    files: int
    cpu: float | None  # Seconds that the guest's processes have used.
    memory: float | None = None  # The share that is in use, where only the guest can tell it from its cache.


@dataclass(frozen=True)
class Ping(Call[Vitals], name="ping"):
    pass


@dataclass(frozen=True)
class UserTime(Call[float], name="user_time"):
    """`Vitals.cpu` without system calls. gVisor counts a call that waits for the host as work."""


@dataclass(frozen=True)
class Interrupt(Call[None], name="interrupt"):
    pass


@dataclass(frozen=True)
class InterruptCell(Call[None], name="interrupt_cell"):
    """Reaches only the kernel and the processes that its present cell started."""


@dataclass(frozen=True)
class Mute(Call[None], name="mute"):
    """Drop the stream output of the request with this id; "" for none."""

    request: str


@dataclass(frozen=True)
class Pause(Call[None], name="pause"):
    """Answered by BYE."""


# From the host, to a guest with a layer of its own.
# Paths start at the workspace, or at the project once it is shown.


@dataclass(frozen=True)
class ChangeReport:
    entries: list[tuple[str, str, int, str]]  # A path, its kind, its size and a token for its version.
    more: int
    scratch: list[str] | None = None  # Files in /tmp, new or changed, that a person may have meant to keep.
    is_full: bool | None = None
    home: list[tuple[str, int]] | None = None  # Files in the home folder, new or changed, with their sizes.


@dataclass(frozen=True)
class ListChanges(Call[ChangeReport], name="changes"):
    limit: int


@dataclass(frozen=True)
class Forget(Call[None], name="forget"):
    """Report these changes again."""

    names: list[str]


@dataclass(frozen=True)
class ReadChanged(Call[bytes], name="read", lane=Lane.FILES):
    path: str
    offset: int
    size: int
    token: str


@dataclass(frozen=True)
class ListHeld(Call[list[str]], name="held"):
    names: list[str]


@dataclass(frozen=True)
class Reveal(Call[None], name="reveal"):
    added: list[str]
    removed: list[str]
    yielded: list[str]


@dataclass(frozen=True)
class StandIn(Call[None], name="stand_in"):
    path: str
    source: str | None


@dataclass(frozen=True)
class Shed(Call[list[str]], name="shed"):
    """Drop the layer's version of these files, for the host's. Gives those that were dropped."""

    names: list[str]


# From the host: the shared tree.


@dataclass(frozen=True)
class Arrange(Call[None], name="arrange"):
    """Show these parts of it, and no others. A project that is shown stays for the sandbox's life."""

    is_live: bool
    project: list[str]  # The guest paths at which it appears; the first is the main one.
    below: str  # The notebook's folder, from the project.
    folders: dict[str, str]  # A guest path, and the folder of the tree that is shown there, read-only.
    files: dict[str, str]
    is_new: bool  # No cell has run, so no variable holds a path from before.


@dataclass(frozen=True)
class Serve(Call[None], name="serve"):
    """As `Arrange`, but cells write to the host's tree itself, and the guest has no layer from then on."""

    wanted: Arrange


@dataclass(frozen=True)
class Flush(Call[None], name="flush"):
    """Send the host what was written to these files, and blank the heads of these SQLite indexes."""

    names: list[str]
    indexes: list[str]


@dataclass(frozen=True)
class Refresh(Call[list[str]], name="refresh"):
    """These have changed, or with `everything` any folder may have. Gives those that are in use."""

    names: list[str]
    everything: bool


@dataclass(frozen=True)
class Resize(Call[None], name="resize"):
    disk: int


# From the host: what lies outside.


@dataclass(frozen=True)
class OpenGate(Call[list[str]], name="gate"):
    """Listen for these destinations, and no others. Gives those whose port a program of the guest's has."""

    openings: list[tuple[str, int]]
    data: bytes  # The certificates to trust. Without any, those that are there stay.


@dataclass(frozen=True)
class Listening(Call[list[int]], name="listening"):
    """The TCP ports on which the guest's own programs listen."""


@dataclass(frozen=True)
class ShowPackages(Call[None], name="packages"):
    folder: str  # Of the set, under `paths.PACKAGE_SETS`.


@dataclass(frozen=True)
class MountSets(Call[None], name="mount_sets"):
    """Let a build read the sets of packages, before any has been shown."""


# From the host: files as a user sees them, by default the kernel's. A relative path starts at `paths.START`.


@dataclass(frozen=True)
class FileEntry:
    name: str
    type: str
    size: int
    modified: float
    mode: int | None = None


@dataclass(frozen=True)
class StatFile(Call[FileEntry], name="file.stat", lane=Lane.FILES):
    path: str
    user: str | None = None


@dataclass(frozen=True)
class ListFolder(Call[list[FileEntry]], name="file.list", lane=Lane.FILES):
    path: str
    user: str | None = None


@dataclass(frozen=True)
class ReadFile(Call[bytes], name="file.read", lane=Lane.FILES):
    path: str
    offset: int
    size: int
    user: str | None = None


@dataclass(frozen=True)
class WriteFile(Call[None], name="file.write", lane=Lane.FILES):
    """One piece of an upload. The file appears whole, with the last."""

    path: str
    upload: str
    offset: int
    last: bool
    mode: int | None
    data: bytes
    user: str | None = None


@dataclass(frozen=True)
class RemoveFile(Call[None], name="file.remove", lane=Lane.FILES):
    path: str
    user: str | None = None


@dataclass(frozen=True)
class RenameFile(Call[None], name="file.rename", lane=Lane.FILES):
    path: str
    target: str
    user: str | None = None


@dataclass(frozen=True)
class MakeFolder(Call[None], name="file.make_dir", lane=Lane.FILES):
    path: str
    user: str | None = None


@dataclass(frozen=True)
class AbandonFileCalls(Call[None], name="abandon_file_calls"):
    """End the one that is stuck, and fail those behind it."""


FILE_CALLS = (StatFile, ListFolder, ReadFile, WriteFile, RemoveFile, RenameFile, MakeFolder)


@dataclass(frozen=True)
class ReadLayer(Call[bytes], name="read_layer", lane=Lane.FILES):
    """The next piece of a tar file of all that was written over the image. It ends every process."""


@dataclass(frozen=True)
class Hold(Call[int], name="hold"):
    """Stop every process until `GoOn`. Gives the bytes that the largest allocation has yet to touch."""


@dataclass(frozen=True)
class StopAll(Call[bool], name="stop_all"):
    """Stop every thread until `GoOn`, also across a snapshot. Gives whether `Retry` can follow."""


@dataclass(frozen=True)
class Retry(Call[int], name="retry"):
    """Have each stopped thread that was given `fuse.TRY_AGAIN` make its call again. Gives how many will."""


@dataclass(frozen=True)
class GoOn(Call[None], name="go_on"):
    pass


@dataclass(frozen=True)
class Decided(Call[bool], name="decided"):
    """Answer the programs that wait for this destination. Gives whether all of them had given up."""

    destination: str


@dataclass(frozen=True)
class Records(Call[None], name="records"):
    """The answer to `LookUp`: DNS's code of reply, and each record's data in hex."""

    host: str
    kind: int
    code: int
    records: list[str]


# From the guest.


@dataclass(frozen=True)
class KernelExited(Call[None], name="exited"):
    status: int


@dataclass(frozen=True)
class Refused(Call[None], name="refused"):
    """A program tried this destination, or with no port this name, and has gone on without it."""

    destination: str


@dataclass(frozen=True)
class Wanted(Call[None], name="wanted"):
    """The same, but the program waits until the host says `Decided`."""

    destination: str


@dataclass(frozen=True)
class LookUp(Call[None], name="look_up"):
    """A program waits for the SRV or TXT records of a granted name."""

    host: str
    kind: int


def pack_call(number: str | None, call: Call[Any]) -> list[bytes]:
    arguments = plain(call)
    data = [arguments.pop("data")] if "data" in arguments else []
    return [
        json.dumps({"id": number, "name": call.name, "arguments": arguments}, default=plain).encode(),
        *data,
    ]


def unpack_call(kind: type[Call[Any]], message: dict[str, Any], data: list[bytes]) -> Call[Any]:
    """Raises ValueError."""
    if not isinstance(arguments := message.get("arguments"), dict):
        raise ValueError("a call has no arguments")
    call: Call[Any] = checked(arguments | {"data": b"".join(data)}, kind)
    return call


def pack_result(number: str, result: object) -> list[bytes]:
    if isinstance(result, bytes):
        return [json.dumps({"id": number}).encode(), result]
    return [json.dumps({"id": number, "result": result}, default=plain).encode()]


def pack_error(number: str, error: Exception) -> list[bytes]:
    code, text = (error.errno, error.strerror) if isinstance(error, OSError) else (None, None)
    return [json.dumps({"id": number, "error": text or str(error), "errno": code}).encode()]


def pack_unsupported(number: str) -> list[bytes]:
    return [json.dumps({"id": number, "unsupported": True}).encode()]
