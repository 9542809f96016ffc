"""A name server, web servers and an index, all on loopback in a network namespace of the caller's own."""

import base64
import hashlib
import json
import os
import socket
import ssl
import subprocess
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from cellwall.services.gate.authority import Authority
from cellwall_guest.agent import dns
from support.isolation import require_isolation

# Both are put on this namespace's loopback. The first, a retired relay's address, counts as public.
PUBLIC, PRIVATE = "192.88.99.10", "10.11.12.13"
BLOCK = bytes(range(256)) * 4096


def _in_background(work):
    threading.Thread(target=work, daemon=True).start()


class World:
    """Every name under .test leads to PUBLIC, unless `names` has it."""

    def __init__(self, folder):
        require_isolation()
        self.names, self.looked_up, self.authority = {}, [], Authority(os.urandom(32))
        self.records = {}  # By name and kind, the data of each.
        for address in (PUBLIC, PRIVATE):
            subprocess.run(["ip", "address", "add", f"{address}/32", "dev", "lo"], check=True)
        for name, text in {
            "resolv.conf": "nameserver 127.0.0.1",
            "hosts": "127.0.0.1 localhost",
            "nsswitch.conf": "passwd: files\ngroup: files\nhosts: files dns",
        }.items():
            (folder / name).write_text(text + "\n")
            subprocess.run(["mount", "--bind", folder / name, f"/etc/{name}"], check=True)
        (trusted := folder / "authority.pem").write_text(self.authority.certificate)
        for name in [
            each
            for each in os.environ
            if each.startswith(("PIP_", "UV_", "HF_", "AWS_")) or each.lower().endswith("_proxy")
        ]:
            del os.environ[name]
        bundles = (
            "SSL_CERT_FILE",
            "REQUESTS_CA_BUNDLE",
            "CURL_CA_BUNDLE",
            "CONDA_SSL_VERIFY",
            "MAMBA_SSL_VERIFY",
        )
        os.environ |= dict.fromkeys(bundles, str(trusted))
        os.environ |= {"PIP_CONFIG_FILE": os.devnull, "UV_NO_CONFIG": "1"}
        self._resolver = socket.socket(type=socket.SOCK_DGRAM)
        self._resolver.bind(("127.0.0.1", 53))
        _in_background(self._resolve)

    def _address_of(self, name):
        self.looked_up.append(name)
        return self.names.get(name, PUBLIC if name.endswith(".test") else None)

    def _resolve(self):
        while True:
            query, asker = self._resolver.recvfrom(512)
            if (asked := dns.question(query)[:2]) in self.records:
                self.looked_up.append(asked[0])
                self._resolver.sendto(dns.reply(query, 0, self.records[asked]), asker)
            else:
                self._resolver.sendto(dns.answer(query, self._address_of), asker)


class _Pages(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *arguments):
        pass

    def answer(self, body, status=200, **headers):
        self.send_response(status)
        for name, value in ({"Content-Length": len(body)} | headers).items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        self.wfile.write(body * (self.command != "HEAD"))

    def chunk(self, data):
        self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))

    def do_GET(self):
        site, (_, page, rest) = self.server, [*self.path.split("/", 2), ""][:3]
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        site.heard.append((self.path, dict(self.headers), body))
        if page == "echo":
            echo = self.headers.get("Authorization", "")
            plain = base64.b64decode(echo[6:]).decode() if echo.startswith("Basic ") else ""
            self.answer(json.dumps([echo, plain]).encode(), X_Echo=echo)
        elif page == "ranged":
            whole = f"before {self.headers.get('Authorization')} after".encode()
            first, last = map(int, self.headers["Range"].removeprefix("bytes=").split("-"))
            extent = f"bytes {first}-{min(last, len(whole) - 1)}/{len(whole)}"
            self.answer(whole[first : last + 1], 206, Content_Range=extent)
        elif page == "headers":
            self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n")
            for number in range(int(rest)):
                self.wfile.write(b"X-%d: %s\r\n" % (number, b"x" * 1024))
                time.sleep(0.003)
            self.wfile.write(b"\r\n")
        elif page == "go":
            self.answer(b"", 302, Location=rest)
        elif page == "megabytes":
            self.answer(b"", **{"Content-Length": int(rest) * len(BLOCK)})
            for _ in range(int(rest)):
                self.wfile.write(BLOCK)
        elif page in ("events", "drip"):
            self.stream(page)
        elif page == "static":
            path = site.wheels / rest.partition("?")[0]
            self.answer(path.read_bytes()) if path.is_file() else self.answer(b"", 404)
        elif page in ("simple", "files"):
            self.index(page, rest.strip("/"))
        else:
            self.answer(b"a,b\n1,2\n", ETag='"abc"', X_Repo_Commit="0" * 40)

    do_POST = do_HEAD = do_GET

    def stream(self, page):
        self.send_response(200)
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        self.chunk(b"data: first\n\n")
        while not self.server.go_on.wait(0.05):
            if page == "drip":
                self.chunk(b".")
        for byte in self.headers.get("Authorization", "").encode():
            self.chunk(bytes([byte]))
            time.sleep(0.002)
        self.chunk(b"")

    def index(self, page, name):
        site = self.server
        if (
            site.login
            and self.headers.get("Authorization") != f"Basic {base64.b64encode(site.login).decode()}"
        ):
            return self.answer(b"", 401)
        if page == "files":
            site.go_on.wait(60 * name.startswith("slow"))
            return self.answer((site.wheels / name).read_bytes())
        files = list(site.wheels.glob(f"{name.replace('-', '_')}-*"))
        links = "".join(
            f'<a href="/files/{each.name}#sha256={digest(each)}">{each.name}</a>' for each in files
        )
        return self.answer(links.encode(), 200 if files else 404, Content_Type="text/html")


def digest(path):
    return hashlib.sha256(Path(path).read_bytes()).hexdigest()


class Site(ThreadingHTTPServer):
    """With an authority it speaks TLS, as whichever host is asked for."""

    request_queue_size = 512

    def __init__(self, address, port, authority=None):
        super().__init__((address, port), _Pages)
        self.port, self.heard, self.go_on = self.server_address[1], [], threading.Event()
        self.wheels = self.login = None
        if authority:
            context = authority.context_for(address)
            context.sni_callback = lambda sock, name, _: (
                name and setattr(sock, "context", authority.context_for(name))
            )
            self.socket = context.wrap_socket(self.socket, server_side=True, do_handshake_on_connect=False)
        _in_background(lambda: self.serve_forever(0.02))

    def finish_request(self, *arguments):
        with suppress(ConnectionError, ssl.SSLError):
            super().finish_request(*arguments)

    def __exit__(self, *exception):
        self.go_on.set()
        self.shutdown()
        self.server_close()
