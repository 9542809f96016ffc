"""Makes a draft a checkpoint, within the quota, and frees what that replaces.

A supervisor runs this as a program, with a `Job` on stdin. So it stays small whatever the size of the heap,
no cell waits for its interpreter's lock, and a step can be packed at a low priority.
"""

import importlib
import json
import os
import signal
import sys
import time
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from cellwall.model.errors import ErrorCode, SandboxError
from cellwall.store.checkpoints.checkpoints import Checkpoints
from cellwall.store.checkpoints.manifests import CheckpointFolder, Kind, manifest_from
from cellwall.store.checkpoints.pools import build_base
from cellwall.store.home import Home
from cellwall.store.quota import admit
from cellwall_guest import linux

_LOW_PRIORITY = 10


@dataclass(frozen=True)
class Job:
    """Without a draft, it only frees the owner's unused pages."""

    owner: str
    in_background: bool
    draft: str | None = None
    manifest: dict[str, Any] = field(default_factory=dict)
    template: str | None = None  # The folder to build the manifest's base from, if there is none yet.
    quota: int = 0
    in_place_of: list[str] = field(default_factory=list)  # The ids of steps that go once it is stored.


def perform(home: Home, job: Job) -> dict[str, Any]:
    store = Checkpoints(home)
    if job.draft is None:
        store.free_pages(job.owner)
        return {}
    manifest = manifest_from(job.manifest)
    if manifest.base and job.template:
        build_base(home, manifest.base, Path(job.template))
    found = store.scan()[0] if job.in_place_of else []
    spent = [each for each in found if each.id in job.in_place_of and each.kind == Kind.STEP]
    stored = store.commit(
        CheckpointFolder(Path(job.draft)),
        manifest,
        lambda draft, packed: admit(home, job.quota, draft, packed, spent),
        spent,
    )
    return {"manifest": asdict(stored), "seconds": time.process_time()}


def main() -> None:
    linux.prctl(linux.PR_SET_PDEATHSIG, signal.SIGKILL)
    importlib.import_module("cellwall.store.pages.writer")  # While the snapshot is still being taken.
    if not (told := sys.stdin.read()):
        return
    job = Job(**json.loads(told))
    if job.in_background:
        with suppress(OSError):
            os.nice(_LOW_PRIORITY)
    try:
        answer = perform(Home(Path(sys.argv[1])), job)
    except OSError as error:
        failure = SandboxError(ErrorCode.CHECKPOINT_FAILED, f"it could not be written ({error.strerror})")
        answer = {"error": failure.to_json()}
    except SandboxError as error:
        answer = {"error": error.to_json()}
    print(json.dumps(answer), flush=True)
    os._exit(0)  # A cell may be waiting, and there is nothing to tidy.


if __name__ == "__main__":
    main()
