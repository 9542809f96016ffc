"""Bytes are the same going in and coming out, however a table was saved."""

import hashlib
import io
import itertools
import unicodedata

import openpyxl

ROWS = [["name", "prix"], ["Zoë", "1,5 €"], ['say "hi"', "two\nlines"]]
NAMES = [
    "résumé 1",
    unicodedata.normalize("NFD", "données"),
    "表格",
    "a  b (1)",
    "50%",
    "it's #1 & co",
    "📈",
    "UPPER",
    "x" * 240,
]


def tables():
    encodings = ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "cp1252", "mac-roman"]
    for number, (encoding, separator, end) in enumerate(
        itertools.product(encodings, ",;\t|", ["\n", "\r\n", "\r"])
    ):
        text = end.join(separator.join('"' + cell.replace('"', '""') + '"' for cell in row) for row in ROWS)
        yield f"{NAMES[number % len(NAMES)]}{number}.csv", (text + end * (number % 2)).encode(encoding)
    yield from {
        "empty.csv": b"",
        "DOS.CSV": b"a,b\r\n\x1a",
        "nul.csv": b"a\0b",
        "sep.csv": b"sep=;\r\na;b",
    }.items()
    for name in NAMES:
        book, saved = openpyxl.Workbook(), io.BytesIO()
        for row in ROWS:
            book.active.append(row)
        book.save(saved)
        yield f"{name}.xlsx", saved.getvalue()


def test_tables_go_in_and_come_out_unchanged(kernel, folder):
    files = dict(tables())
    for name, data in files.items():
        (folder / name).write_bytes(data)
    result = kernel.ok("""
import os
names = os.listdir(); os.mkdir("copies")
for name in names: open("copies/" + name, "wb").write(open(name, "rb").read())
""")
    digests = {each["path"]: each["sha256"] for each in result.own["artifacts"]}
    assert digests == {f"copies/{name}": hashlib.sha256(data).hexdigest() for name, data in files.items()}
    assert {
        path.name: path.read_bytes() for path in (folder / "sandbox-outputs/analysis/copies").iterdir()
    } == files
