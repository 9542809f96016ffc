"""OCI images that the tests make: from Debian's packages, or entry by entry."""

import gzip
import hashlib
import io
import json
import os
import shutil
import subprocess
import tarfile
from pathlib import Path

import pytest

from cellwall.backends.debian import debian_archives, private_apt, run_tool
from cellwall.roots.manifests import ARCHITECTURE
from cellwall.store.disk import locked

MIRROR = "mirror.test"
_IN_MIRROR = ("hello", "python3", "python3-pytest", "patch", "tmux")


def entry(name, content="", kind=tarfile.REGTYPE, **fields):
    """For a link, `content` is its target."""
    member, data = tarfile.TarInfo(name), content.encode() if isinstance(content, str) else content
    member.type, member.mode = kind, 0o755 if kind == tarfile.DIRTYPE else 0o644
    member.linkname, member.size = (content, 0) if member.issym() or member.islnk() else ("", len(data))
    for key, value in fields.items():
        setattr(member, key, value)
    return member, data


def folder_entry(name, **fields):
    return entry(name, kind=tarfile.DIRTYPE, **fields)


def link(name, target):
    return entry(name, target, tarfile.SYMTYPE)


def layer(*entries):
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w") as tar:
        for member, data in entries:
            tar.addfile(member, io.BytesIO(data) if member.isreg() else None)
    return packed.getvalue()


def sha256(data):
    return "sha256:" + hashlib.sha256(data).hexdigest()


def config_of(diff_ids, **config):
    rootfs = {"type": "layers", "diff_ids": diff_ids}
    return {"os": "linux", "architecture": ARCHITECTURE, "config": config, "rootfs": rootfs}


class Layout:
    """An OCI layout. With `base`, its image lies over that one's."""

    def __init__(self, path, *layers, base=None, **config):
        self.path, self.reference = Path(path), f"oci:{path}"
        (blobs := self.path / "blobs" / "sha256").mkdir(parents=True, exist_ok=True)
        self.layers, diff_ids = [], []
        if base:
            manifest = _read(base, json.loads((base / "index.json").read_text())["manifests"][0])
            self.layers, diff_ids = manifest["layers"], _read(base, manifest["config"])["rootfs"]["diff_ids"]
            for each in (each["digest"][7:] for each in self.layers):
                if not (blobs / each).exists():
                    shutil.copy(base / "blobs/sha256" / each, blobs)
        self.layers += [self.add(gzip.compress(each, 1, mtime=0), "layer.v1.tar+gzip") for each in layers]
        self.write(config_of(diff_ids + list(map(sha256, layers)), **config))

    def add(self, data, kind):
        data = data if isinstance(data, bytes) else json.dumps(data).encode()
        self.blob(sha256(data)).write_bytes(data)
        return {"mediaType": f"application/vnd.oci.image.{kind}", "digest": sha256(data), "size": len(data)}

    def blob(self, digest):
        return self.path / "blobs/sha256" / digest[7:]

    def write(self, config):
        self.config = self.add(config, "config.v1+json")
        listed = self.add(
            {"schemaVersion": 2, "config": self.config, "layers": self.layers}, "manifest.v1+json"
        )
        self.digest = listed["digest"]
        listed["annotations"] = {"org.opencontainers.image.ref.name": "latest"}
        (self.path / "index.json").write_text(json.dumps({"schemaVersion": 2, "manifests": [listed]}))
        (self.path / "oci-layout").write_text('{"imageLayoutVersion": "1.0.0"}')


def _read(layout, descriptor):
    return json.loads((layout / "blobs/sha256" / descriptor["digest"][7:]).read_bytes())


def busybox():
    """A layer with a shell and the usual programs, as Alpine has them: musl, and no glibc."""
    program = Path(shutil.which("busybox"))
    names = subprocess.run([program, "--list"], capture_output=True, text=True, check=True).stdout.split()
    loader = next(Path("/lib").glob("ld-musl-*.so.1"))
    return layer(
        entry("bin/busybox", program.read_bytes(), mode=0o755),
        entry(f"lib/{loader.name}", loader.read_bytes(), mode=0o755),
        *(link(f"bin/{name}", "busybox") for name in names if name != "busybox"),
    )


def make_debian(folder):
    """`base` is a layout of Debian with apt, whose only source is the flat repository in `mirror`."""
    mirror, suite = debian_archives()[0]
    (folder / "mirror").mkdir(parents=True)
    sources = f"echo 'deb [trusted=yes] http://{MIRROR}/static ./' > $1/etc/apt/sources.list"
    options = ["--quiet", "--variant=apt", "--include=procps", f"--customize-hook={sources}"]
    options += [f"--dpkgopt=path-exclude=/usr/share/{each}/*" for each in ("doc", "info", "locale", "man")]
    subprocess.run(["mmdebstrap", *options, suite, folder / "base.tar", mirror], check=True)
    apt = private_apt(mirror, suite, folder / "apt")
    with tarfile.open(folder / "base.tar") as tar:
        (folder / "apt/none").write_bytes(tar.extractfile("./var/lib/dpkg/status").read())
    apt += ["-o", "Dir::Etc::preferences=/dev/null"]
    run_tool([*apt, "update"])
    run_tool([*apt, "install", "-y", "--download-only", "--no-install-recommends", *_IN_MIRROR])
    index = ""
    for number, deb in enumerate(sorted((folder / "apt/cache/archives").glob("*.deb"))):
        data, name = deb.read_bytes(), f"{number}.deb"
        index += run_tool(["dpkg-deb", "--field", str(deb)])
        index += f"Filename: {name}\nSize: {len(data)}\nSHA256: {sha256(data)[7:]}\n\n"
        deb.rename(folder / "mirror" / name)
    (folder / "mirror/Packages").write_text(index)
    Layout(folder / "base", (folder / "base.tar").read_bytes())
    (folder / "base.tar").unlink()
    shutil.rmtree(folder / "apt")


@pytest.fixture(scope="session")
def debian():
    """The folder of `make_debian`. All workers of a run share it, and so does CELLWALL_TEST_HOME."""
    home = Path(os.environ["CELLWALL_HOME"])
    folder = Path(os.environ.get("CELLWALL_TEST_DEBIAN") or home.with_name(f"{home.name}-debian"))
    with locked(folder.with_suffix(".lock")):
        if not (folder / "base/index.json").exists():
            shutil.rmtree(folder, ignore_errors=True)
            make_debian(folder)
    return folder


def said(sandbox, command, **options):
    done = sandbox.commands.run(command, **options)
    assert done.exit_code == 0, done.stdout + done.stderr
    return done.stdout.strip()
