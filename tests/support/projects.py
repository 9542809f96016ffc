"""A repository as people lay one out, and what tests do to it."""

import pytest

from cellwall.model.messages import FAREWELL, GREETING
from support.kernels import cellwall_json, wait_until


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def replace(path, text):
    """As editors and git save: a new file takes the name."""
    path.with_name("new.tmp").write_text(text)
    path.with_name("new.tmp").replace(path)


def asked(result):
    return [(each["kind"], each["subject"]) for each in result.own["requests"]]


def put(name, text):
    return f"open({name!r}, 'w').write({text!r})"


def pending(folder):
    """Each pending change of the folder's project, with its kind."""
    return {each["path"]: each["kind"] for each in cellwall_json("changes", cwd=folder)}


def files_in(folder):
    paths = (path for path in folder.rglob("*") if path.is_file() and "sandbox-outputs" not in path.parts)
    return {str(path.relative_to(folder)): path.read_text() for path in paths}


def allow(kernel, result, answer="yes"):
    (request,) = result.own["requests"]
    return kernel.control("answer", request=request["id"], answer=answer)


def open_page(kernel):
    """Its client now counts as a page with our extension."""
    kernel.ask("comm_info_request", {"target_name": GREETING})
    return kernel


def close_page(kernel):
    kernel.send("comm_info_request", {"target_name": FAREWELL})


def card(kernel):
    """The request that a cell waits for."""
    waiting = []
    wait_until(
        lambda: waiting.extend(each for each in kernel.control("requests") if each["is_waiting"]) or waiting
    )
    return waiting[0]


def click(kernel, answer="yes", **more):
    kernel.control("answer", request=(request := card(kernel))["id"], answer=answer, **more)
    return request["kind"], request["subject"]


@pytest.fixture
def project(tmp_path):
    root = tmp_path / "churn"
    write(root, {"pyproject.toml": "", "data/raw/x.csv": "raw", "data/processed/old.csv": "old"})
    (root / "models").mkdir()
    return root


@pytest.fixture
def folder(project):
    (path := project / "notebooks").mkdir()
    return path


@pytest.fixture(params=["live", "linked"])
def serving(request, monkeypatch):
    """How the host gives a sandbox the shared tree. Without FUSE, gVisor gets links."""
    if request.param == "linked":
        monkeypatch.setenv("CELLWALL_FUSE", "off")
    return request.param
