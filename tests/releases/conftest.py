from dataclasses import dataclass
from pathlib import Path

import pytest

from releases.history import RELEASES, build_wheel, extract


@dataclass(frozen=True)
class Release:
    commit: str
    source: Path
    wheel: Path


@pytest.fixture(scope="session", params=RELEASES, ids=lambda commit: commit[:7])
def release(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("release")
    source = extract(request.param, folder / "source")
    return Release(request.param, source, build_wheel(source, folder))
