"""Puts a microVM's parts together as a runtime in the store."""

import hashlib
import json
import os
import platform
import re
import shutil
from collections.abc import Mapping
from pathlib import Path

from cellwall.backends.debian import run_tool
from cellwall.backends.microvm import initramfs, runtime
from cellwall.backends.microvm.parts import HOST, KERNEL, MODULES, Part, gather
from cellwall.backends.microvm.runtime import Runtime, chosen_runtime, command
from cellwall.model.errors import ErrorCode, ProgramUnavailable, SandboxError
from cellwall.model.progress import Progress
from cellwall.sealing.libraries import Libraries, read_linkage
from cellwall.store.disk import discard, locked, partial_folder, read_record, rename_durably, write_record
from cellwall.store.home import Home
from cellwall_guest import linux

_FOLDERS = {
    "qemu": runtime.QEMU,
    "vsock-device": runtime.VSOCK_DEVICE,
    "mkfs-erofs": runtime.MKFS_EROFS,
    "mke2fs": runtime.MKE2FS,
}
_FIRMWARE = ("bios-256k.bin", "kvmvapic.bin", "linuxboot_dma.bin")
_FIRMWARE_FOLDERS = ("share/qemu", "share/seabios", "share/qemu-firmware")
_LIBRARY_FOLDERS = ("usr/lib/x86_64-linux-gnu", "lib/x86_64-linux-gnu")
_QEMU_MODULES = ("lib/x86_64-linux-gnu/qemu", "lib64/qemu", "lib/qemu")
# The C library opens it by name, to end a thread.
_UNWINDER = "libgcc_s.so.1"


def install_runtime(home: Home, progress: Progress, given: Mapping[str, str], *, renew: bool) -> Runtime:
    """The chosen runtime. It is made anew if it is damaged, if parts are given, or with `renew`."""
    try:
        if platform.machine() != "x86_64":
            raise ProgramUnavailable(f"it is made for x86-64, and this machine is {platform.machine()}")
        with locked(home.common.locks / "runtimes"):
            if not given and not renew and (chosen := chosen_runtime(home)) and _is_whole(chosen):
                return chosen
            with partial_folder(home) as scratch:
                parts = gather(given, scratch, progress)
                progress("Building the initramfs", 0, 0)
                made = _keep(home, _assemble(parts, scratch / "runtime" / "root"))
            write_record(home.runtimes / runtime.CHOICE, runtime.FORMAT, {"digest": made.digest})
            return made
    except (ProgramUnavailable, OSError) as error:
        raise SandboxError(
            ErrorCode.BACKEND_UNAVAILABLE, f"The microVM could not be set up: {error}."
        ) from None


def _assemble(parts: Mapping[str, Part], root: Path) -> Path:
    for folder in (root / "run", root / "dev"):
        folder.mkdir(parents=True)
    for name, folder_name in _FOLDERS.items():
        _copy_program(parts[name], root / folder_name)
    _copy_qemu_data(parts["qemu"], root / runtime.QEMU)
    linkage = read_linkage(str(busybox := parts["busybox"].path))
    if linkage is None or linkage.loader:
        raise ProgramUnavailable(f"{busybox} is not statically linked")
    shutil.copyfile(parts[KERNEL].path, root / runtime.KERNEL)
    modules = parts[MODULES].path if MODULES in parts else None
    (root / runtime.INITRAMFS).write_bytes(initramfs.common_part(busybox, modules))
    # Under root, QEMU runs as `nobody`, whatever the umask was.
    for path in [root, *root.rglob("*")]:
        path.chmod(0o755)
    return root


def _copy_program(part: Part, folder: Path) -> None:
    linkage = read_linkage(str(part.path))
    if linkage is None or linkage.loader is None:
        raise ProgramUnavailable(f"{part.path} is not a dynamically linked program")
    folder.mkdir()
    shutil.copyfile(part.path, folder / runtime.PROGRAM)
    on_host = Libraries()
    loader = os.path.basename(linkage.loader)
    pending = [(name, linkage.search) for name in (loader, _UNWINDER, *linkage.needed)]
    while pending:
        name, search = pending.pop()
        if (folder / name).exists():
            continue
        unpacked = (str(path) for each in _LIBRARY_FOLDERS if (path := part.tree / each / name).exists())
        found = on_host.find(name, search) if part.tree == HOST else next(unpacked, None)
        if found is None or (linkage := read_linkage(found)) is None:
            raise ProgramUnavailable(f"{part.path.name} needs {name}, which was not found")
        shutil.copyfile(found, folder / name)
        pending += [(each, linkage.search) for each in linkage.needed]
    (folder / folder.name).symlink_to(loader)


def _copy_qemu_data(qemu: Part, folder: Path) -> None:
    prefix = qemu.path.parents[1]
    for name in _FIRMWARE:
        found = [path for each in _FIRMWARE_FOLDERS if (path := prefix / each / name).exists()]
        if not found:
            raise ProgramUnavailable(f"QEMU's firmware {name} is not under {prefix / 'share'}")
        shutil.copyfile(found[0], folder / name)
    for each in _QEMU_MODULES:
        for module in (prefix / each).glob("accel-tcg-x86_64.so"):
            shutil.copyfile(module, folder / module.name)


def _versions(root: Path) -> str:
    def version(name: str) -> str:
        said = run_tool([*command(root, name), "--version"])
        if not (found := re.search(r"\d+(\.\d+)+", said)):
            raise ProgramUnavailable(f"the program given as {name} does not tell its version")
        return found[0]

    image = (root / runtime.KERNEL).read_bytes()
    # The x86 boot protocol's signature, and its pointer to the version.
    if image[0x202:0x206] != b"HdrS":
        raise ProgramUnavailable("the guest kernel is not a bzImage, such as /boot/vmlinuz")
    start = 0x200 + int.from_bytes(image[0x20E:0x210], "little")
    kernel = image[start : start + 64].partition(b" ")[0].decode(errors="replace")
    return f"QEMU {version(runtime.QEMU)}, Linux {kernel}, vhost-device-vsock {version(runtime.VSOCK_DEVICE)}"


def _describe_files(root: Path) -> dict[str, dict[str, int | str]]:
    return {
        str(path.relative_to(root)): {
            "size": path.stat().st_size,
            "sha256": hashlib.sha256(path.read_bytes()).hexdigest(),
        }
        for path in sorted(root.rglob("*"))
        if path.is_file()
    }


def _is_whole(kept: Runtime) -> bool:
    record = read_record(kept.root.with_name(runtime.RECORD), runtime.FORMAT)
    return bool(record["files"] == _describe_files(kept.root))


def _keep(home: Home, root: Path) -> Runtime:
    versions, files = _versions(root), _describe_files(root)
    digest = hashlib.sha256(json.dumps(files).encode()).hexdigest()
    folder = home.runtimes / digest
    if not (kept := runtime.stored_runtime(home, digest)) or not _is_whole(kept):
        linux.sync_file_system(root)
        discard(home, folder)
        rename_durably(root.parent, folder)
    record = {"versions": versions, "files": files}
    write_record(folder / runtime.RECORD, runtime.FORMAT, record)
    return Runtime(digest, folder / "root", versions)
