"""A conda channel that a test makes. Its Python is a copy of the one that runs the tests."""

import hashlib
import io
import json
import os
import sys
import sysconfig
import tarfile
from pathlib import Path

SUBDIR = {"x86_64": "linux-64", "aarch64": "linux-aarch64"}[os.uname().machine]
RELEASE = "{}.{}".format(*sys.version_info)
_LEFT_OUT = ("test", "site-packages", "idlelib", "ensurepip", "__pycache__", "tkinter", "lib2to3", "config-")


def add_package(channel, name, version, files, needs=()):
    """`files` maps paths to bytes."""
    index = {
        "name": name,
        "version": version,
        "build": "0",
        "build_number": 0,
        "subdir": SUBDIR,
        "depends": list(needs),
    }
    listed = [
        {"_path": each, "path_type": "hardlink", "size_in_bytes": len(data)} for each, data in files.items()
    ]
    described = {"info/index.json": index, "info/paths.json": {"paths": listed, "paths_version": 1}}
    for each in (SUBDIR, "noarch"):
        (channel / each).mkdir(parents=True, exist_ok=True)
        if not (channel / each / "repodata.json").exists():
            (channel / each / "repodata.json").write_text(
                json.dumps({"info": {"subdir": each}, "packages": {}})
            )
    path = channel / SUBDIR / f"{name}-{version}-0.tar.bz2"
    with tarfile.open(path, "w:bz2", compresslevel=1) as archive:
        for each, data in (
            {key: json.dumps(value).encode() for key, value in described.items()} | files
        ).items():
            member = tarfile.TarInfo(each)
            member.size, member.mode = len(data), 0o755
            archive.addfile(member, io.BytesIO(data))
    data = json.loads((listing := channel / SUBDIR / "repodata.json").read_text())
    digests = {kind: hashlib.new(kind, path.read_bytes()).hexdigest() for kind in ("md5", "sha256")}
    data["packages"][path.name] = index | digests | {"size": path.stat().st_size}
    listing.write_text(json.dumps(data))


def add_python(channel):
    stdlib = Path(sysconfig.get_path("stdlib"))
    found = (
        each.relative_to(stdlib)
        for top in stdlib.iterdir()
        if not top.name.startswith(_LEFT_OUT)
        for each in (top, *top.rglob("*"))
    )
    files = {
        f"lib/python{RELEASE}/{each}": (stdlib / each).read_bytes()
        for each in found
        if each.suffix in (".py", ".so")
    }
    files[f"lib/python{RELEASE}/site-packages/README"] = b""
    program = Path(sys.executable).read_bytes()
    add_package(
        channel, "python", f"{RELEASE}.0", files | {"bin/python": program, f"bin/python{RELEASE}": program}
    )
    add_package(channel, "pip", "1.0", {"share/pip": b""})  # Solvers add it to every Python.
