"""Installing packages, from an index of the test's own. test_gate.py runs these."""

import importlib.util
import io
import json
import os
import tarfile

import pytest

from cellwall import SandboxError
from cellwall.store import cleanup
from support.kernels import cellwall, wait_until
from support.projects import allow, asked, card, click, open_page
from support.small_world import digest
from support.traces import children_named
from support.wheels import make_wheel


@pytest.fixture(autouse=True)
def wheels(index):
    make_wheel(index.wheels, "helper")
    code = {"tables/__init__.py": "import helper\nVERSION = '1.0'\ndef main(): print('tables ran')"}
    make_wheel(index.wheels, "tables", "1.0", code, ["helper", "traitlets>=5"], "tables = tables:main")
    return index.wheels


@pytest.mark.microvm
def test_the_index_hears_nothing_until_a_person_allows_and_variables_are_kept(kernel, index, world, wheels):
    assert "`%pip install PACKAGE` asks for it" in kernel.run("x = 41; import tables").traceback
    assert "Already installed" in kernel.ok("%pip install -q 'traitlets>=5'").stdout
    for cell in (
        "!pip install Tables",
        "%uv pip install tables",
        "!uv pip install tables",
        "%pip install tables",
    ):
        refused = kernel.run(cell)
        assert asked(refused) == [("package", "tables")]
    assert (refused.code, index.heard, world.looked_up) == ("not_allowed", [], [])
    allow(kernel, refused)
    said = kernel.ok("%pip install tables\nimport tables").stdout
    assert "[1/2] helper 1.0" in said and "tables 1.0 (" in said and "traitlets" not in said
    assert kernel.ok("!tables; python -c 'import tables; print(tables.VERSION)'").stdout.split() == [
        "tables",
        "ran",
        "1.0",
    ]
    kernel.ok("%checkpoint installed\n%hibernate")
    assert kernel.value("import importlib.metadata as m; x, m.version('helper')") == (41, "1.0")
    assert importlib.util.find_spec("helper") is None
    sha256 = digest(wheels / "tables-1.0-py3-none-any.whl")
    assert sha256 in cellwall("log", "--json", "--event", "packages").stdout
    components = json.loads(cellwall("sbom", "--sandbox", kernel.id).stdout)["components"]
    assert [each["hashes"][0]["content"] for each in components if each["name"] == "tables"] == [sha256]


def test_always_brings_the_same_version_to_the_next_kernel_with_no_download(kernels, index, wheels, own_home):
    first = kernels.start()
    grant = allow(first, first.run("%pip install tables"), "always")
    first.ok("%pip install tables\nimport tables\n%checkpoint installed")
    first.shut_down()
    make_wheel(wheels, "tables", "2.0"), index.heard.clear()
    cleanup._Sweep(own_home, 2**40)._packages()
    second = kernels.start()
    second.ok("%checkpoint unused\n%restore unused")
    assert second.value("%pip install tables\nimport tables; tables.VERSION") == "1.0"
    assert index.heard == []
    upgraded = second.ok("%pip install -qU tables")
    assert "tables was already imported" in upgraded.stderr
    second.restart()
    assert second.value("import tables; tables.VERSION") == "2.0"
    assert second.value("%restore installed\nimport importlib; importlib.reload(tables).VERSION") == "1.0"
    cellwall("grants", "revoke", grant["id"])
    second.restart()
    assert second.run("import tables").content["ename"] == "ModuleNotFoundError"


@pytest.mark.thorough
def test_a_sealed_package_that_is_replaced_is_told_of_and_not_preloaded_again(kernels, wheels):
    make_wheel(wheels, "tqdm", "99.0")
    kernel = kernels.start(packages=["tqdm"], preload=["tqdm"])
    assert "tqdm was already imported" in kernel.ok("import tqdm\n!pip install tqdm==99.0").stderr
    kernel.restart()
    assert kernel.value("import tqdm; tqdm.VERSION") == "99.0"


def test_the_host_runs_no_code_of_a_package_and_takes_no_source_from_it(
    kernels, index, wheels, folder, tmp_path, monkeypatch
):
    canary = tmp_path / "ran"
    attack = f"import os; os.mkdir({str(canary)!r})\n".encode()
    with tarfile.open(sdist := wheels / "source_only-1.0.tar.gz", "w:gz") as archive:
        (member := tarfile.TarInfo("source_only-1.0/setup.py")).size = len(attack)
        archive.addfile(member, io.BytesIO(attack))
    make_wheel(wheels, "by_path", needs=[f"source-only @ file://{sdist}"])
    make_wheel(wheels, "by_url", needs=["helper @ https://elsewhere.test/files/helper-1.0-py3-none-any.whl"])
    starts = b"import builtins; builtins.started = True\n"
    make_wheel(
        wheels,
        "eager",
        files={"eager.pth": starts + attack, "sitecustomize.py": attack, "compileall.py": attack},
    )
    # Settings that would have uv build, and settings that a clone of a project could bring.
    (tmp_path / "uv.toml").write_text('no-binary = true\n[pip]\nno-binary = ["source-only"]\n')
    monkeypatch.setenv("UV_CONFIG_FILE", str(tmp_path / "uv.toml"))
    (folder / "uv.toml").write_text('index-url = "https://elsewhere.test/simple"')
    (folder / "pyproject.toml").write_text('[tool.uv]\nindex-url = "https://elsewhere.test/simple"')
    kernel = kernels.start(packages="any")
    for name, cause in {
        "source-only": "setuptools was not found",
        "by-path": "depends on a URL",
        "by-url": "depends on a URL",
        "absent": "absent was not found",
    }.items():
        failed = kernel.run(f"%pip install {name}")
        assert (
            failed.code == "package_unavailable"
            and cause in failed.stderr
            and "password" not in failed.stderr
        )
    heard = len(index.heard)
    for arguments in (
        "-i https://elsewhere.test/simple helper",
        f"-f {wheels} helper",
        "--no-binary :all: helper",
        "git+ssh://elsewhere.test/x",
    ):
        assert kernel.run(f"%pip install {arguments}").code == "invalid_argument"
    assert len(index.heard) == heard
    assert kernel.value("%pip install eager\nstarted")
    assert not canary.exists() and {each[1]["Host"] for each in index.heard} == {"index.test"}
    exec(attack)
    assert canary.exists()


def test_a_requirements_file_is_one_request(kernel, folder):
    (folder / "more.txt").write_text("helper  # For tables.\nabsent; sys_platform == 'win32'\n")
    (folder / "requirements.txt").write_text("tables >= 1\r\ntraitlets\r\n-r more.txt\r\n", "utf-16")
    refused = kernel.run("%pip install -r requirements.txt")
    assert asked(refused) == [("package", "tables>=1 helper")]
    allow(kernel, refused)
    assert kernel.value("!pip install -r requirements.txt\nimport tables; tables.VERSION") == "1.0"


@pytest.mark.thorough
def test_an_interrupt_stops_an_install(kernels, index, wheels, own_home):
    make_wheel(wheels, "slow")
    kernel = kernels.start(packages="any")
    request = kernel.submit("x = 1\n%pip install slow")
    wait_until(lambda: any("/files/slow" in each[0] for each in index.heard))

    def fetching():
        return children_named(kernel.pid, "uv", recursive=True)

    assert fetching()
    kernel.manager.interrupt_kernel()
    assert kernel.finish(request).content["ename"] == "KeyboardInterrupt"
    wait_until(lambda: not fetching() and not os.listdir(own_home.partial))
    assert kernel.value("%pip install helper\nimport helper; x") == 1


def test_the_sdk_installs_what_the_profile_and_the_policy_allow(create, policy, wheels):
    policy(forbid=["package:Bad_*"])
    (
        make_wheel(wheels, "tables", "2.0"),
        make_wheel(wheels, "bad_one"),
        make_wheel(wheels, "sneaky", needs=["bad-one"]),
    )
    make_wheel(wheels, "large", files={"large/__init__.py": "", "large/data": bytes(300 << 20)})
    with create(
        packages=["tables<2", "sneaky", "large"], disk="8MiB", memory="256MiB", steps=5, ask=True
    ) as sandbox:
        assert [(each.name, each.version) for each in sandbox.install("tables")] == [
            ("helper", "1.0"),
            ("tables", "1.0"),
        ]
        for name, cause in (
            ("sneaky", "it needs bad-one"),
            ("bad-one", "policy forbids"),
            ("tables==2.0", "must allow"),
        ):
            with pytest.raises(SandboxError, match=cause) as refusal:
                sandbox.install(name)
            assert refusal.value.code == "not_allowed"
        assert [each.subject for each in sandbox.requests()] == ["tables==2.0"]
        assert sandbox.install("large")[0].size > 300 << 20
        size = "import large, mmap, os; mapped = mmap.mmap(os.open(large.__path__[0] + '/data', 0), 0, prot=1); mapped[-1], len(mapped) >> 20"
        assert sandbox.run_code(size).text == "(0, 300)"
        with sandbox.fork()[0] as fork:
            assert fork.run_code("mapped[5]").text == "0"
        sandbox.undo(2)
        assert sandbox.run_code("import tables, large").error.name == "ModuleNotFoundError"
        assert [each.name for each in sandbox.get_info().packages] == ["helper", "tables"]


def test_with_a_page_an_install_waits_and_its_cell_goes_on(kernel, index):
    running = open_page(kernel).submit(
        "runs = globals().get('runs', 0) + 1\n!pip install tables\nimport tables; runs"
    )
    card(kernel)
    assert index.heard == [] and click(kernel) == ("package", "tables")
    assert kernel.finish(running).value == 1
