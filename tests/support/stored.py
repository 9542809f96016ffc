"""Puts things into a store without a sandbox."""

import hashlib
import os
import time

from cellwall.store.checkpoints.checkpoints import Checkpoints
from cellwall.store.checkpoints.manifests import CheckpointFolder, CheckpointManifest, new_id
from cellwall.store.checkpoints.pools import Pool
from cellwall.store.disk import partial_folder
from cellwall.store.notebooks.artifacts import Artifact, Artifacts
from cellwall.store.templates import Origin

OWNER = "/project/a.ipynb"


def save(home, name, sandbox, *, inputs=(), size=5, memory=None, **fields):
    usual = {
        "id": new_id(),
        "kind": "named",
        "owner": OWNER,
        "run": "gone",
        "created": time.time(),
        "artifacts": [],
    }
    usual |= {"after_cell": 1, "after_cell_id": None, "after_code": "", "stream": 1, "files": {}}
    usual["origin"] = Origin("gvisor", "runtime", "image", [], {}, 1)
    with partial_folder(home) as partial:
        draft = CheckpointFolder(partial / "draft")
        for folder in (draft.snapshot, draft.inputs):
            folder.mkdir(parents=True)
        (draft.snapshot / "pages.img").write_bytes(bytes(size) if memory is None else memory)
        draft.session.touch()
        for path in inputs:
            os.link(path, draft.inputs / path.name)
        return Checkpoints(home).commit(
            draft, CheckpointManifest(name=name, sandbox=sandbox, **usual | fields)
        )


def store_artifact(home, contents, age):
    """Gives the path of its contents."""
    store, then = Artifacts(home), time.time() - age
    (path := store.objects / hashlib.sha256(contents).hexdigest()).write_bytes(contents)
    os.utime(path, (then, then))
    store.record(
        OWNER, [Artifact("out.csv", len(contents), path.name, "text/csv", [], 1, None, OWNER, "s", then)]
    )
    return path


def spoil_pages(home, manifest):
    """Damage every pack of the owner's, which a snapshot has at least one page in."""
    packs = list(Pool.of(home, manifest.owner).path.glob("*.pack"))
    assert packs
    for path in packs:
        with open(path, "r+b") as file:
            file.write(b"damage")
