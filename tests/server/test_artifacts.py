"""Artifacts over REST."""

import hashlib
import secrets
from urllib.parse import unquote

import pytest

from cellwall.store.artifacts import Artifacts
from cellwall.store.home import Home
from cellwall_server.previews import first_lines, first_rows


def write(sandbox, path, data):
    assert sandbox.run(f"open({path!r}, 'wb').write({data!r})")[-1]["content"]["status"] == "ok"
    return f"artifacts/{hashlib.sha256(data).hexdigest()}"


def test_every_version_downloads_with_or_without_a_kernel(server, sandbox):
    old, new = write(sandbox, "out.csv", b"a,b\n1,2\n"), write(sandbox, "out.csv", b"a,b\n3,4\n")
    listed = server.ok("GET", f"{sandbox.path}/artifacts")
    assert [(each["path"], each["cell"]) for each in listed] == [("out.csv", 1), ("out.csv", 2)]
    assert (server.root / listed[-1]["exported"]).read_bytes() == b"a,b\n3,4\n"
    assert server.send("GET", f"{sandbox.path}/{new}").content == b"a,b\n3,4\n"
    other = server.start()
    assert server.refusal("GET", f"{other.path}/{new}") == (404, "file_not_found")
    server.ok("DELETE", sandbox.path)
    mine = {"notebook": sandbox.notebook}
    assert server.ok("GET", "artifacts", params=mine) == listed
    response = server.send("GET", old, params=mine)
    assert (response.content, response.headers["Content-Type"]) == (b"a,b\n1,2\n", "text/csv")
    assert server.ok("GET", f"{old}/preview", params=mine)["rows"] == [["a", "b"], ["1", "2"]]


def test_a_download_is_never_a_page_or_a_script(server, sandbox):
    for name in ('<img src=x>"; filename=é.html', "code.js", "drawing.svg"):
        headers = server.send(
            "GET", write(sandbox, name, b"<script>1</script>"), params={"path": name}
        ).headers
        kind, plain, exact = headers["Content-Disposition"].split("; ")
        assert (kind, plain.count('"')) == ("attachment", 2)
        assert unquote(exact.removeprefix("filename*=UTF-8''")) == name
        assert headers["Content-Type"] == "application/octet-stream"
        assert headers["X-Content-Type-Options"] == "nosniff"
        assert "sandbox" in headers["Content-Security-Policy"]


def test_a_damaged_or_expired_artifact_is_not_served(server, sandbox):
    path = write(sandbox, "out.txt", secrets.token_hex(8).encode())
    stored = Artifacts(Home.current()).objects / path.partition("/")[2]
    stored.unlink()
    stored.write_text("damaged")
    assert "damaged" in server.send("GET", path).json()["error"]["message"]
    stored.unlink()
    for gone in (path, "artifacts/..%2F..%2Flocks"):
        assert server.refusal("GET", gone) == (404, "file_not_found")
        assert server.ok("GET", f"{gone}/preview")["artifact"] is None


def test_saving_beside_the_notebook_replaces_only_when_told(server, sandbox):
    sandbox.run("import os; os.mkdir('deep')")
    path, order = write(sandbox, "deep/run.py", b"print('theirs')\n"), {"notebook": sandbox.notebook}
    preview = server.ok("GET", f"{path}/preview", params=order)
    assert (preview["artifact"]["not_passive"], preview["name_taken"]) == ("not plain data", False)
    assert preview["lines"] == ["print('theirs')"]
    (mine := sandbox.folder / "run.py").write_text("mine")
    assert server.ok("GET", f"{path}/preview", params=order)["name_taken"]
    assert server.refusal("POST", f"{path}/save", order) == (409, "conflict")
    assert mine.read_text() == "mine"
    assert server.root / server.ok("POST", f"{path}/save", order | {"overwrite": True})["path"] == mine
    assert mine.read_text() == "print('theirs')\n"

    mine.unlink()
    mine.symlink_to(sandbox.folder / "analysis.ipynb")
    assert server.refusal("POST", f"{path}/save", order | {"overwrite": True}) == (409, "conflict")
    assert server.refusal("POST", f"{path}/save", {"notebook": "../server.log"}) == (400, "invalid_argument")
    assert server.refusal("POST", f"{path}/save", order | {"path": "other.py"}) == (404, "file_not_found")
    hidden = write(sandbox, ".bashrc", b"echo theirs\n")
    assert server.refusal("POST", f"{hidden}/save", order) == (400, "invalid_argument")


@pytest.mark.parametrize(
    ("data", "rows"),
    [
        (b"", None),
        (b"\0\1\2", None),
        (b'\xef\xbb\xbfa,"b,\nc"\r\n\r\n1,\xff', [["a", "b,\nc"], ["1", "\ufffd"]]),
        ("é,b\r1,2".encode("utf-16"), [["é", "b"], ["1", "2"]]),
        (b"1\n" * 10**6, [["1"]] * 6),
        (b"," * 10**6, [[""] * 12 + ["…"]]),
        (b'"' + b"x" * 10**6, [["x" * 59 + "…"]]),
    ],
    ids=["empty", "binary", "quoted", "utf-16", "long", "wide", "unclosed"],
)
def test_a_preview_is_bounded_whatever_the_file_holds(tmp_path, data, rows):
    (path := tmp_path / "contents").write_bytes(data)
    assert first_rows(path, "text/csv") == rows
    assert sum(map(len, first_lines(path, "text/plain") or [])) <= 1200
