"""Artifacts over REST."""

import csv
import hashlib
import io
import secrets
import subprocess
import sys
from types import SimpleNamespace
from urllib.parse import unquote

import pandas
import pytest

from cellwall.store.home import Home
from cellwall.store.notebooks.artifacts import Artifacts
from cellwall_server.previews import glimpse
from support.environments import make_uv_environment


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
        (b'\xef\xbb\xbfa,"b,\nc"\r\n\r\n1,2', [["a", "b,\nc"], ["1", "2"]]),
        ("é,b\r1,2".encode("utf-16"), [["é", "b"], ["1", "2"]]),
        (b"1\n" * 10**6, [["1"]] * 6),
        (b"," * 10**6, [[""] * 12 + ["…"]]),
        (b'"' + b"x" * 10**6, [["x" * 59 + "…"]]),
    ],
    ids=["empty", "binary", "quoted", "utf-16", "long", "wide", "unclosed"],
)
def test_a_preview_is_bounded_whatever_the_file_holds(tmp_path, data, rows):
    (path := tmp_path / "contents").write_bytes(data)
    assert glimpse(path, "text/csv")["rows"] == rows
    assert sum(map(len, glimpse(path, "text/plain")["lines"] or [])) <= 1200


WORKBOOK = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"
TABLE = [["Stadt", "Größe", "Preis in €"], ["Köln", "1,5", "2,25"], ["Zürich, Süd", "3,0", "4,75"]]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "cp1252", "utf-16", "utf-16-be"])
@pytest.mark.parametrize("delimiter", ";\t,")
@pytest.mark.parametrize("copies", [1, 3000])
def test_a_table_is_previewed_as_spreadsheets_save_it(tmp_path, encoding, delimiter, copies):
    rows, text = [TABLE[0], *TABLE[1:] * copies], io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows(rows)
    mark = "\ufeff" * (encoding == "utf-16-be")
    (path := tmp_path / "contents").write_bytes((mark + text.getvalue()).encode(encoding))
    assert glimpse(path, "text/csv")["rows"] == rows[:6]


def test_one_column_of_decimal_commas_and_excels_first_line_are_read_as_meant(tmp_path):
    (path := tmp_path / "contents").write_text("Preis\n1,5\n2,25\n-3\n")
    assert glimpse(path, "text/csv")["rows"] == [["Preis"], ["1,5"], ["2,25"], ["-3"]]
    path.write_bytes(b"\xef\xbb\xbfsep=;\r\na,b;c\r\n1,5;2\r\n")
    assert glimpse(path, "text/csv")["rows"] == [["a,b", "c"], ["1,5", "2"]]


def test_a_workbook_and_parquet_are_previewed_by_a_sandbox(tmp_path, monkeypatch):
    parquet, python = (
        "application/vnd.apache.parquet",
        make_uv_environment(tmp_path / "env", "pyarrow").python,
    )
    table = {"Stadt": ["Köln, Süd", None] * 50, "n": list(range(100))}
    pandas.DataFrame(table).to_excel(tmp_path / "a.xlsx", index=False)
    write = f"import pyarrow.parquet; pyarrow.parquet.write_table(pyarrow.table({table}), 'a.parquet')"
    subprocess.run([python, "-c", write], cwd=tmp_path, check=True)
    rows = glimpse(tmp_path / "a.xlsx", WORKBOOK)["rows"]
    assert (rows[:3], len(rows)) == ([["Stadt", "n"], ["Köln, Süd", "0"], ["", "1"]], 6)
    assert "lacks pyarrow" in glimpse(tmp_path / "a.parquet", parquet)["no_preview"]
    with_pyarrow = SimpleNamespace(
        executable=python, prefix=str(tmp_path / "env"), base_prefix=sys.base_prefix
    )
    monkeypatch.setattr("cellwall_server.binary_tables.sys", with_pyarrow)
    assert glimpse(tmp_path / "a.parquet", parquet)["rows"] == rows


def test_what_cannot_be_previewed_says_so(tmp_path):
    (path := tmp_path / "contents").write_bytes("都市,値、。\n東京,1\n".encode("shift_jis"))
    assert "not text in UTF-8" in glimpse(path, "text/csv")["no_preview"]
    assert "cannot read it" in glimpse(path, WORKBOOK)["no_preview"]
    assert glimpse(path, "image/png")["no_preview"] is None
    path.write_text(ragged := "Report\na;b\n1,5;2,5\n3;4,5;6\n")
    assert glimpse(path, "text/csv") == {"rows": None, "lines": ragged.splitlines(), "no_preview": None}


def test_a_save_keeps_folders_and_the_version_that_it_replaces(server, sandbox):
    sandbox.run("import os; os.mkdir('models')")
    path, mine = write(sandbox, "models/fit.pkl", b"theirs"), {"notebook": sandbox.notebook}
    order, place = mine | {"keep_folders": True}, sandbox.folder / "models" / "fit.pkl"
    place.parent.mkdir()
    place.write_text("mine")
    preview = server.ok("GET", f"{path}/preview", params=mine)
    assert (server.root / preview["destination"], preview["destination_taken"]) == (place, True)
    assert server.refusal("POST", f"{path}/save", order) == (409, "conflict")
    assert server.root / server.ok("POST", f"{path}/save", order | {"overwrite": True})["path"] == place
    assert place.read_text() == "theirs"
    (kept,) = (each for each in server.ok("GET", "artifacts", params=mine) if "replaced" in each["marks"])
    assert kept["warning"] is None
    server.ok("POST", f"artifacts/{kept['sha256']}/save", order | {"overwrite": True})
    assert place.read_text() == "mine"


def test_saving_all_names_what_it_leaves(server, sandbox):
    sandbox.run("import os; os.mkdir('out')")
    for name in ("out/a.pkl", "out/a.pkl", "out/taken.svg", "run.py", ".profile"):
        write(sandbox, name, newest := f"{name} {secrets.token_hex(4)}".encode())
        if name == "out/a.pkl":
            model = newest
    (sandbox.folder / "out").mkdir()
    (sandbox.folder / "out" / "taken.svg").write_text("mine")
    order = {"notebook": sandbox.notebook}
    first = server.ok("POST", "artifacts/save", order)
    assert [(server.root / each).read_bytes() for each in first["saved"]] == [model]
    reasons = {each["path"]: each["reason"] for each in first["skipped"]}
    assert reasons == {"out/taken.svg": "taken", "run.py": "active", ".profile": "refused"}
    assert not (sandbox.folder / "run.py").exists()
    files = [{"path": each["path"], "sha256": each["sha256"]} for each in first["skipped"]]
    second = server.ok("POST", "artifacts/save", order | {"files": files, "active": True, "overwrite": True})
    assert (len(second["saved"]), [each["path"] for each in second["skipped"]]) == (2, [".profile"])
    anothers = {"notebook": server.notebook(), "files": files}
    assert server.refusal("POST", "artifacts/save", anothers) == (404, "file_not_found")
