"""Finding cgroups, degrading without them, and the ledger. Plain folders stand in for cgroups."""

import errno
import json
import os
import subprocess
from pathlib import Path

import pytest

from cellwall.limits import Allowance, cgroup, confine, confinement, watchdog
from cellwall.model.hierarchy import UNIFIED, locate
from cellwall.store import cgroups as ledger
from cellwall.store.cgroups import release_ledger

MIB = 1 << 20
ALLOWANCE = Allowance(memory=64 * MIB, cpus=1.5, host_tasks=100)
V1_FILES = {
    "memory.limit_in_bytes": "",
    "memory.memsw.limit_in_bytes": "",
    "memory.swappiness": "",
    "memory.oom_control": "oom_kill_disable 0\noom_kill 0\n",
    "cpu.cfs_period_us": "",
    "cpu.cfs_quota_us": "",
    "pids.max": "",
}


def mount(root, point, kind, options):
    return f"30 20 0:30 {root} {point} rw,relatime shared:9 - {kind} cgroup {options}\n"


@pytest.fixture
def v1(tmp_path, monkeypatch):
    """The control files that each new cgroup gets, in one hierarchy with every controller."""
    files = dict(V1_FILES)

    def make_cgroup(folder, path):
        ledger.make_cgroup(folder, path)
        for name, content in files.items():
            (folder / name).write_text(content)

    monkeypatch.delenv("CELLWALL_CGROUPS", raising=False)
    monkeypatch.setattr(confinement, "own_cgroups", lambda: dict.fromkeys(cgroup.CONTROLLERS, tmp_path))
    monkeypatch.setattr(confinement, "make_cgroup", make_cgroup)
    monkeypatch.setattr(confinement, "_has_swap", lambda: True)
    return files


@pytest.fixture
def bystander():
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        yield process


def test_v1_controllers_are_found_also_when_mounted_together():
    mounts = mount("/", "/cg/cpu,cpuacct", "cgroup", "rw,cpu,cpuacct") + mount(
        "/", "/cg/m", "cgroup", "rw,memory"
    )
    found = locate("3:cpu,cpuacct:/a\n2:memory:/b:c\n1:pids:/unmounted\n", mounts)
    assert found == {
        "cpu": Path("/cg/cpu,cpuacct/a"),
        "cpuacct": Path("/cg/cpu,cpuacct/a"),
        "memory": Path("/cg/m/b:c"),
    }


@pytest.mark.parametrize(
    ("path", "root", "point", "expected"),
    [
        ("/user.slice/a b.scope", "/", "/cg", "/cg/user.slice/a b.scope"),
        ("/docker/abc/inner", "/docker/abc", "/cg", "/cg/inner"),
        ("/a", "/", r"/my\040cgroups", "/my cgroups/a"),
        ("/docker/abcdef", "/docker/abc", "/cg", None),
        ("/../outside", "/", "/cg", None),
    ],
)
def test_the_v2_cgroup_is_found_only_where_a_mount_shows_it(path, root, point, expected):
    mounts = mount("/", "/tmp", "tmpfs", "rw") + mount(root, point, "cgroup2", "rw")
    assert locate(f"0::{path}\n", mounts) == ({UNIFIED: Path(expected)} if expected else {})


def test_turning_cgroups_off_makes_none_and_names_each_weaker_limit(tmp_path, monkeypatch):
    monkeypatch.setenv("CELLWALL_CGROUPS", "off")
    confined = confine("box", ALLOWANCE, tmp_path / "ledger")
    assert (confined.mechanism, confined.join_files) == ("watchdog", [])
    assert not confined.enforces_memory and not confined.enforces_cpu
    assert [sentence.split()[0] for sentence in confined.weaker] == ["Memory", "CPU", "Processes"]
    assert all("CELLWALL_CGROUPS" in sentence for sentence in confined.weaker)
    assert list(tmp_path.iterdir()) == []


def test_a_machine_without_cgroups_degrades(v1, tmp_path, monkeypatch):
    monkeypatch.setattr(confinement, "own_cgroups", dict)
    confined = confine("box", ALLOWANCE, tmp_path / "ledger")
    assert confined.mechanism == "watchdog"
    assert "no memory cgroup is mounted" in confined.weaker[0]


def test_v1_gets_the_allowance_with_no_swap_on_top(v1, tmp_path):
    confined = confine("box", ALLOWANCE, tmp_path / "ledger")
    (procs,) = confined.join_files
    assert (confined.mechanism, confined.weaker) == ("cgroup v1", [])
    assert {name: procs.with_name(name).read_text() for name in v1} == V1_FILES | {
        "memory.limit_in_bytes": str(64 * MIB),
        "memory.memsw.limit_in_bytes": str(64 * MIB),
        "memory.swappiness": "0",
        "cpu.cfs_period_us": "100000",
        "cpu.cfs_quota_us": "150000",
        "pids.max": "100",
    }


def test_swap_that_cannot_be_forbidden_is_reported(v1, tmp_path):
    del v1["memory.memsw.limit_in_bytes"], v1["memory.swappiness"]
    confined = confine("box", ALLOWANCE, tmp_path / "ledger")
    assert confined.enforces_memory
    assert "swapaccount=1" in confined.weaker[0]


def test_one_missing_controller_leaves_the_others_in_force(v1, tmp_path):
    del v1["cpu.cfs_quota_us"]
    confined = confine("box", ALLOWANCE, tmp_path / "ledger")
    assert (confined.enforces_memory, confined.enforces_cpu) == (True, False)
    (sentence,) = confined.weaker
    assert "cpu.cfs_quota_us" in sentence


def test_a_tighter_cpu_quota_further_up_is_no_weakness(v1, tmp_path, monkeypatch):
    def write_control(path, value):
        if path.name == "cpu.cfs_quota_us":
            raise OSError(errno.EINVAL, "Invalid argument")

    monkeypatch.setattr(cgroup, "write_control", write_control)
    confined = confine("box", ALLOWANCE, tmp_path / "ledger")
    assert (confined.enforces_cpu, confined.weaker) == (True, [])


def test_no_cgroup_is_made_that_the_ledger_does_not_name(v1, tmp_path):
    confined = confine("box", ALLOWANCE, tmp_path / "missing/ledger")
    assert confined.mechanism == "watchdog"
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("version", "files"),
    [
        (1, {"memory.usage_in_bytes": "900", "memory.stat": "cache 700\nshmem 300\nswap 20\n"}),
        (2, {"memory.current": "950", "memory.stat": "file 700\nshmem 300\nslab_reclaimable 30\n"}),
    ],
)
def test_memory_use_has_shared_memory_and_not_file_cache(tmp_path, version, files):
    for name, content in files.items():
        (tmp_path / name).write_text(content)
    assert cgroup.Cgroup(tmp_path, version).memory_used() == 520


def test_a_damaged_ledger_leads_only_to_cellwalls_cgroups(tmp_path, bystander, monkeypatch):
    for name, procs in {"cellwall-box": "", "foreign": "", "cellwall-imitation": str(bystander.pid)}.items():
        (tmp_path / name).mkdir()
        (tmp_path / name / "cgroup.procs").write_text(procs)
    (tmp_path / "cellwall-link").symlink_to("foreign")
    names = ["foreign", "cellwall-imitation", "cellwall-link", "cellwall-gone", "cellwall-\0", "cellwall-box"]
    lines = ['{"cgroup": "/torn', "[]", '{"cgroup": 5}', '{"cgroup": "cellwall-box"}', "\xff"]
    lines += [json.dumps({"format": 1, "cgroup": f"{tmp_path}/{name}"}) for name in names]
    (tmp_path / "ledger").write_bytes("\n".join(lines).encode("latin-1"))
    removed = []
    monkeypatch.setattr(Path, "rmdir", lambda folder: removed.append(folder))
    monkeypatch.chdir(tmp_path)
    release_ledger(tmp_path / "ledger")
    assert removed == [tmp_path / "cellwall-box"]
    assert bystander.communicate(b"alive")[0] == b"alive"


def test_a_cgroup_that_never_empties_stays_in_the_ledger_for_a_later_try(tmp_path, monkeypatch):
    def busy(folder):
        raise OSError(errno.EBUSY, "Device or resource busy")

    ledger.make_cgroup(tmp_path / "cellwall-box", tmp_path / "ledger")
    (tmp_path / "cellwall-box/cgroup.procs").touch()
    with monkeypatch.context() as patch:
        patch.setattr(Path, "rmdir", busy)
        patch.setattr(ledger, "PATIENCE_SECONDS", 0.01)
        release_ledger(tmp_path / "ledger")
    assert (tmp_path / "ledger").exists()
    release_ledger(tmp_path / "ledger")
    assert not (tmp_path / "ledger").exists()
    release_ledger(tmp_path / "ledger")


def test_children_are_found_without_the_kernels_list_of_them(bystander):
    assert bystander.pid in watchdog._children_by_search(os.getpid())
    assert watchdog._children_by_search(bystander.pid) == []
