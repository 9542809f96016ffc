"""Records as format 1 wrote them. Users have these on disk: migrate them, and never edit them here."""

import pytest

from cellwall.session.records.checkpoint_files import CheckpointFiles
from cellwall.session.records.lineage import Lineage
from cellwall.store.checkpoints.checkpoints import Checkpoints
from cellwall.store.home import Home
from cellwall.store.ledger import Ledger
from cellwall.store.notebooks.artifacts import Artifacts
from cellwall.store.packages import INDEX, open_package

NOTEBOOK = "/project/a.ipynb"
CHECKPOINT = "checkpoints/7189a38ffe66feca17fcc98dbe76c584/0123456789ab"
FORMAT_1 = {
    f"{CHECKPOINT}/manifest.json": r"""{"format": 1, "id": "0123456789ab", "name": "donn\u00e9es", "kind": "named", "owner": "/project/a.ipynb", "sandbox": "s", "run": "r", "created": 1.5, "after_cell": 3, "after_cell_id": "c", "after_code": "x = 1", "stream": 1, "origin": {"backend": "gvisor", "runtime": "r", "image": "i", "preload": ["numpy"], "env": {"LANG": "C"}, "cpus": 2}, "artifacts": ["ab"], "files": {"session.json": [278, "3cae04bd41b2618e5472b73ff9f7c931"], "snapshot/pages.img": [5, "8d5cd7f7de594c994703444d47ef3350"]}, "checksum": "092340ec914e5c19"}""",
    f"{CHECKPOINT}/session.json": '{"format":1,"filter":{"comms":{"c":["echo","",""]}},"subshells":{"a":"b"},"mounts":[],"limits":{"disk":1048576,"processes":32,"open_files":128},"ledger":{"out.csv":["file","ab",[1,2,3],true]},"lineage":{"count":3,"cell_id":"c","first_line":"x = 1","cells":{"c":3}},"answers":{}}',
    f"{CHECKPOINT}/snapshot/pages.img": "pages",
    "artifacts/7189a38ffe66feca17fcc98dbe76c584.jsonl": '\n{"format": 1, "path": "out.csv", "size": 2, "sha256": "ab", "mime": "text/csv", "marks": ["formulas"], "cell": 3, "cell_id": "c", "owner": "/project/a.ipynb", "sandbox": "s", "created": 1.5, "exported": null}\n{"format": 1, "path": "cut sh',
    "workspaces/db5bda0c50d94c1eff85bf6c03e67086.json": '{"format": 1, "entries": {"out.csv": ["file", "ab", [1, 2, 3], true]}}',
}


@pytest.fixture
def home(tmp_path):
    for name, text in FORMAT_1.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    return Home(tmp_path)


def test_a_checkpoint_opens(home):
    manifest = Checkpoints(home).find(NOTEBOOK, "données")
    Checkpoints(home).verify(manifest)
    assert (manifest.after_cell, manifest.origin.preload, manifest.artifacts) == (3, ["numpy"], ["ab"])
    record = CheckpointFiles(home, None, None, None, None, None).record_of(manifest)
    assert (record.limits["processes"], Lineage(**record.lineage).cells) == (32, {"c": 3})


def test_an_artifact_log_opens_despite_a_line_that_was_cut_short(home):
    (artifact,) = Artifacts(home).versions(NOTEBOOK)
    assert (artifact.path, artifact.marks, artifact.cell) == ("out.csv", ["formulas"], 3)


def test_a_workspace_record_opens(home):
    assert Ledger(home, "s").take_over().collected == {"out.csv": ("file", "ab", True, [1, 2, 3])}


def test_a_package_opens(home):
    fields = '"name": "a", "version": "1", "wheel": "a.whl", "sha256": "ab", "size": 1, "python": "3.11", "needs": []'
    (home.packages / "key").mkdir()
    (home.packages / "key/package.json").write_text(f'{{"format": 1, "key": "key", {fields}}}')
    assert (open_package(home, "key").name, open_package(home, "key").origin) == ("a", INDEX)
