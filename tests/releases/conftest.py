from dataclasses import dataclass
from pathlib import Path

import pytest

from releases.history import RELEASES, build_wheel, extract


@dataclass(frozen=True)
class Release:
    commit: str
    source: Path
    wheel: Path


def pytest_collection_modifyitems(config, items):
    def is_wanted(item):
        marker = item.get_closest_marker("releases")
        return marker is None or item.callspec.params["release"] in marker.args

    config.hook.pytest_deselected(items=[each for each in items if not is_wanted(each)])
    items[:] = filter(is_wanted, items)


@pytest.fixture(scope="session", params=RELEASES, ids=lambda commit: commit[:7])
def release(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("release")
    source = extract(request.param, folder / "source")
    return Release(request.param, source, build_wheel(source, folder))
