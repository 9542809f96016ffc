"""Keeps the usual run within CI's time: long tests wait for --thorough, and the longest files go first."""

import pytest

_FIRST = (
    *(
        "cluster/test_cluster",
        "microvm/",
        "gate/",
        "images/",
        "team/",
        "boundary/test_cgroup_v2",
        "browser/",
        "boundary/",
    ),
    *(
        "pythons/",
        "conformance/",
        "install/",
        "lifecycle/",
        "reuse/",
        "sdk/",
        "files/",
        "projects/",
        "frameworks/",
        "server/",
    ),
)


def pytest_addoption(parser):
    parser.addoption("--thorough", action="store_true", help="Run the long tests too, and at full size.")


def pytest_collection_modifyitems(config, items):
    def rank(item):
        path = item.nodeid.removeprefix("tests/")
        return next((place for place, start in enumerate(_FIRST) if path.startswith(start)), len(_FIRST))

    if not config.option.thorough:
        config.hook.pytest_deselected(items=[each for each in items if each.get_closest_marker("thorough")])
        items[:] = [each for each in items if not each.get_closest_marker("thorough")]
    if hasattr(config, "workerinput"):
        items.sort(key=rank)


@pytest.fixture(scope="session")
def thorough(request):
    return request.config.option.thorough
