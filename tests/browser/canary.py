"""A listener on loopback that records which paths a browser asked it for."""

import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Canary(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Recorder)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.paths = set()


class _Recorder(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.paths.add(self.path.strip("/").partition("?")[0])
        self.send_response(204)
        self.send_header("Access-Control-Allow-Origin", "*")
        self.send_header("Cache-Control", "no-store")
        self.end_headers()

    do_POST = do_GET

    def log_message(self, *_):
        pass


@contextmanager
def listening_canary():
    with Canary() as canary:
        threading.Thread(target=canary.serve_forever, daemon=True).start()
        try:
            yield canary
        finally:
            canary.shutdown()
