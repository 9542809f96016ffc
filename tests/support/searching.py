"""Looks for a value in all that a kernel has left or shown."""

import json
import tempfile
from pathlib import Path

from cellwall.store.checkpoints.checkpoints import Checkpoints


def places_with(value, kernel):
    """Among a new snapshot, the logs and records of its state folder, and the messages that a notebook keeps."""
    store, spellings = Checkpoints(kernel.home), {value.encode(), json.dumps(value)[1:-1].encode()}
    with tempfile.TemporaryDirectory() as empty:
        snapshot = store.unpack(store.find(None, kernel.control("checkpoint")["id"]), Path(empty))
        folders = snapshot, kernel.home.logs, kernel.home.workspaces, kernel.home.checkpoints
        texts = {
            str(path): path.read_bytes() for each in folders for path in each.rglob("*") if path.is_file()
        }
    texts["the notebook"] = json.dumps(kernel.seen, default=str).encode()
    return [place for place, text in texts.items() if any(each in text for each in spellings)]
