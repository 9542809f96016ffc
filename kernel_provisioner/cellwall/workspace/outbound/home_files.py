"""Fetches the files that a cell wrote in the sandbox's home folder, which ends with the sandbox."""

import os
from contextlib import suppress
from pathlib import Path

from cellwall.store.changes.log import Author
from cellwall.store.disk import partial_folder
from cellwall.store.home import Home
from cellwall.store.notebooks.artifacts import Artifact, Artifacts
from cellwall.store.quota import storage_used_lately
from cellwall.workspace.agent import Agent, AgentError
from cellwall.workspace.outbound.collecting import Notes
from cellwall.workspace.rules.describing import new_artifact
from cellwall.workspace.rules.kinds import why_unusable
from cellwall_guest.protocol import calls, paths

FOLDER = "sandbox-home"  # Their artifacts' paths begin with it.
_MOST = 200
_BLOCK = 1 << 20


async def fetch_from_home(
    agent: Agent,
    home: Home,
    reported: list[tuple[str, int]],
    author: Author,
    limits: tuple[int, int],
    notes: Notes,
) -> list[Artifact]:
    """`limits` are the artifact_limit and the storage quota. The paths and sizes are hostile."""
    store, kept, (limit, quota) = Artifacts(home), [], limits
    room = min(4 * limit, quota - storage_used_lately(home))
    for number, (path, size) in enumerate(reported[: 10 * _MOST]):
        if number < _MOST and 0 <= size <= min(limit, room) and not why_unusable(path):
            with suppress(AgentError, OSError), partial_folder(home) as folder:
                with open(os.open(place := f"{folder}/kept", os.O_WRONLY | os.O_CREAT, 0o600), "wb") as file:
                    for offset in range(0, size, _BLOCK):
                        file.write(
                            (await agent.call(calls.ReadFile(f"{paths.HOME}/{path}", offset, _BLOCK)))[
                                :_BLOCK
                            ]
                        )
                stored = f"{store.objects}/{store.take(place, may_link=True)[0]}"
                kept.append(new_artifact(Path(), f"{FOLDER}/{path}", author._replace(folder=""), stored))
                room -= size
                notes.add(
                    f"The sandbox's home folder ends with it, so {{}} can be saved as {FOLDER}/….",
                    f"~/{path}",
                )
                continue
        notes.add(
            "{} will be gone when the sandbox ends. To keep a file, write it to the working folder.",
            f"~/{path}",
        )
    return kept
