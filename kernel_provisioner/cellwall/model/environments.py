"""The files that a project's own environment can come from, and the subject of a request for it.

A subject is the file's path in the project, followed by each host or conda channel that it may use, and by
`.git` if its build may read the history.
"""

import os
import shlex
from collections.abc import Iterable

VENV = ".venv"
LOCKS = ("uv.lock", "pylock.toml")
# The first that a folder has is the one.
FILES = (VENV, *LOCKS, "pyproject.toml", "requirements.txt", "environment.yml", "environment.yaml")
HISTORY = ".git"


def subject_of(file: str, words: Iterable[str] = ()) -> str:
    return shlex.join([file, *sorted(set(words))])


def split(subject: str) -> tuple[str, set[str]]:
    file, *words = shlex.split(subject)
    return file, set(words)


def spelled(typed: str) -> str:
    """Raises ValueError."""
    file, words = split(typed)
    if os.path.basename(file := os.path.normpath(file)) not in FILES or file.startswith(("/", "../")):
        raise ValueError(f"give the path in the project of its {', '.join(FILES[:-2])} or {FILES[-2]}")
    return subject_of(file, (each if each.startswith("conda:") else each.lower() for each in words))
