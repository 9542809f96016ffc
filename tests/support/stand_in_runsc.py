"""Shell scripts that stand in for releases of runsc, and a mirror that serves them."""

import hashlib
import io
import tarfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from cellwall.backends.gvisor import download
from cellwall.model.errors import ErrorCode, SandboxError

DEBIAN_12, DEBIAN_13, UPSTREAM = "0.0~20221219.0", "0.0~20240729.0", "release-20260817.0"


def install_runtime(home, progress, trial=lambda runtime: None, **options):
    return download.install_runtime(home, progress, trial, **options)


def program(version, flags="-platform: systrap"):
    return f'#!/bin/sh\n[ $1 = flags ] && echo "{flags}" || echo "runsc version {version}"\n'.encode()


def archive(members):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:bz2") as tar:
        for name, content in members.items():
            member = tarfile.TarInfo(name)
            if isinstance(content, str):
                member.type, member.linkname, content = tarfile.SYMTYPE, content, b""
            member.size = len(content)
            tar.addfile(member, io.BytesIO(content))
    return packed.getvalue()


class Mirror(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), MirrorRequest)
        self.files = {}
        self.requests = []
        self.withheld_bytes = 0

    def publish(self, content, name="gvisor.tar.bz2", machine="x86_64"):
        self.files[f"/{machine}/{name}"] = content
        self.files[f"/{machine}/{name}.sha512"] = f"{hashlib.sha512(content).hexdigest()}  {name}\n".encode()


class MirrorRequest(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        content = self.server.files.get(self.path)
        if content is None:
            return self.send_error(404)
        self.send_response(200)
        self.send_header("Content-Length", len(content))
        self.end_headers()
        withheld = 0 if self.path.endswith(".sha512") else self.server.withheld_bytes
        self.wfile.write(content[: len(content) - withheld])

    def log_message(self, *arguments):
        pass


def refusal(function, *arguments, **options):
    with pytest.raises(SandboxError) as caught:
        function(*arguments, **options)
    assert caught.value.code is ErrorCode.BACKEND_UNAVAILABLE
    return caught.value.message
