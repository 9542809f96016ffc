"""The initramfs: busybox, the kernel's modules, and a script that mounts the image and starts the agent."""

import gzip
import re
import shlex
import stat
from collections.abc import Callable, Mapping
from pathlib import Path

from cellwall.model.errors import ProgramUnavailable

_MODULES = (
    *("virtio_pci", "virtio_blk", "virtio_balloon", "vmw_vsock_virtio_transport"),
    *("erofs", "ext4", "overlay", "fuse"),
)
# Used by erofs and ext4 but not named among their dependencies, and built into many kernels.
_IF_PRESENT = ("crc32c_generic",)
_INIT = """#!/busybox sh
set -e
for module in /modules/*.ko; do [ ! -e "$module" ] || /busybox insmod "$module"; done
/busybox mount -t devtmpfs devtmpfs /dev
/busybox mount -t erofs -o ro /dev/vda /image
/busybox mount --move /dev /image/dev
# Before Python starts: the loader needs it to find libraries that lie beside a program, as conda's do.
/busybox mount -t proc -o hidepid=2 proc /image/proc
"""
_FOLDER, _FILE = stat.S_IFDIR | 0o755, stat.S_IFREG | 0o755


def _unpack_xz(data: bytes) -> bytes:
    # Imported here, since a Python that was built without liblzma's headers serves for everything else.
    try:
        import lzma
    except ImportError:
        raise ProgramUnavailable("the guest kernel's modules need lzma, which this Python lacks") from None
    return lzma.decompress(data)


_UNPACK: dict[str, Callable[[bytes], bytes]] = {".ko": bytes, ".xz": _unpack_xz, ".gz": gzip.decompress}


def _archive(entries: Mapping[str, bytes | None]) -> bytes:
    """In cpio's "newc" format. None is a folder. Linux takes archives that follow one another as one."""
    out = bytearray()
    for number, (name, data) in enumerate({**entries, "TRAILER!!!": b""}.items(), 1):
        fields = (number, _FOLDER if data is None else _FILE, 0, 0, 1, 0, len(data or b""), 0, 0, 0, 0)
        header = "070701" + "".join(f"{field:08x}" for field in (*fields, len(name) + 1, 0))
        for piece in (f"{header}{name}\0".encode(), data or b""):
            out += piece
            out += bytes(-len(out) % 4)
    return bytes(out)


def _name(path: str) -> str:
    return Path(path).name.partition(".")[0].replace("-", "_")


def _modules_in_order(folder: Path) -> list[bytes]:
    files = {_name(path.name): path for path in folder.rglob("*.ko*")}
    listed = folder / "modules.builtin"
    built_in = set(map(_name, listed.read_text().split())) if listed.exists() else set()
    loaded: dict[str, bytes] = {}

    def load(name: str) -> None:
        if name in loaded or name in built_in:
            return
        if name not in files:
            raise ProgramUnavailable(f"the guest kernel's {name} is neither built in nor in {folder}")
        if files[name].suffix not in _UNPACK:
            raise ProgramUnavailable(f"{files[name]} must be decompressed first")
        data = _UNPACK[files[name].suffix](files[name].read_bytes())
        for needed in b"".join(re.findall(rb"\0depends=([^\0]*)", data)[:1]).decode().split(","):
            if needed:
                load(_name(needed))
        loaded[name] = data

    for name in (*(files.keys() & set(_IF_PRESENT)), *_MODULES):
        load(name)
    return list(loaded.values())


def common_part(busybox: Path, modules: Path | None) -> bytes:
    """Without `modules`, the kernel has all that it needs built in."""
    entries: dict[str, bytes | None] = dict.fromkeys(("dev", "image", "modules"))
    entries["busybox"] = busybox.read_bytes()
    for number, module in enumerate(_modules_in_order(modules) if modules else ()):
        entries[f"modules/{number:02}.ko"] = module
    return _archive(entries)


def starting_part(command: list[str], env: Mapping[str, str]) -> bytes:
    variables = [f"{name}={value}" for name, value in sorted(env.items())]
    words = ["exec", "/busybox", "env", "-i", *variables, "/busybox", "switch_root", "/image", *command]
    return _archive({"init": (_INIT + shlex.join(words)).encode(errors="surrogateescape")})
