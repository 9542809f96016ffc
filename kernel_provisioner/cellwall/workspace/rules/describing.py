"""Names a project's file as an artifact, and names a few files in a sentence."""

import os
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from cellwall.store.changes.log import Author
from cellwall.store.notebooks.artifacts import Artifact
from cellwall.workspace.rules import kinds


def name_some(paths: Sequence[str]) -> str:
    more = f" and {len(paths) - 5:,} more" if len(paths) > 5 else ""
    return ", ".join(repr(path[:200]) for path in paths[:5]) + more


def artifact_fields(project: Path, path: str, author: Author) -> dict[str, Any]:
    """All that does not depend on the contents. Its path starts at the author's folder if it lies there."""
    is_beside = not author.folder or path.startswith(f"{author.folder}/")
    return {
        "path": path[len(author.folder) :].lstrip("/") if is_beside else path,
        "mime": kinds.mime_of(path),
        "cell": author.cell,
        "cell_id": author.cell_id,
        "owner": author.owner,
        "sandbox": author.sandbox,
        "created": time.time(),
        "root": None if is_beside else str(project),
    }


def new_artifact(project: Path, path: str, author: Author, stored: str) -> Artifact:
    """`stored` is its file among the artifacts."""
    fields, marks = artifact_fields(project, path, author), kinds.marks_of(path, stored)
    return Artifact(size=os.stat(stored).st_size, sha256=os.path.basename(stored), marks=marks, **fields)
