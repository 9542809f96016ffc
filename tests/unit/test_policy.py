"""`cellwall_config.json`, as people type it, and how its ceilings bind."""

import json
import re

import pytest
from jupyter_core import paths as jupyter_paths

from cellwall import SandboxError
from cellwall.model.policy import FILE_NAME, load_policy
from cellwall.model.settings import Settings, kernelspec_settings
from cellwall.store import audit
from cellwall.store.home import Home

GIB = 1 << 30


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    """The user's file and the system's."""
    for name in ("user", "system"):
        (tmp_path / name).mkdir()
    monkeypatch.setenv("JUPYTER_CONFIG_DIR", str(tmp_path / "user"))
    monkeypatch.setattr(jupyter_paths, "SYSTEM_CONFIG_PATH", [str(tmp_path / "system")])
    return tmp_path / "user" / FILE_NAME, tmp_path / "system" / FILE_NAME


def write(path, **values):
    path.write_text(json.dumps({"Policy": values}))


def test_without_a_file_the_defaults_hold():
    policy = load_policy()
    assert (policy.max_sandboxes, policy.storage_quota, policy.retention, policy.ceilings) == (
        20,
        20 * GIB,
        14 * 86400,
        {},
    )


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be"])
@pytest.mark.parametrize("memory", ["2GiB", "2 gib", " 2G ", "2048 MiB", "2\N{NO-BREAK SPACE}GiB", 2 * GIB])
def test_a_file_is_read_as_people_save_and_type_it(files, encoding, memory):
    values = {"max_sandboxes": "4", "retention": "1.5 Days", "ceilings": {"memory": memory}}
    files[0].write_bytes(json.dumps({"Policy": values}, indent=2).replace("\n", "\r\n").encode(encoding))
    policy = load_policy()
    assert (policy.max_sandboxes, policy.retention, policy.ceilings) == (4, 129600, {"memory": 2 * GIB})


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"Policy": {"max_sandboxes": 4,}}', "line 1 column"),
        ('{"Policy": {"max_sandboxes": 4,\n}}', "comma"),
        ('// Ours\n{"Policy": {}}', "no comments"),
        ("{“Policy”: {}}", "straight double quotes"),
        ("[]", "one object"),
        ('{"policy": {}}', "not under 'policy'"),
        ('{"max_sandboxes": 4}', "not under 'max_sandboxes'"),
        ('{"Policy": {"Max_Sandboxes": 4}}', "Did you mean 'max_sandboxes'"),
        ('{"Policy": {"max_sandboxes": 0}}', "max_sandboxes"),
        ('{"Policy": {"max_sandboxes": true}}', "not a number"),
        ('{"Policy": {"storage_quota": "1,5 GB"}}', "'1,5 GB' is not a size"),
        ('{"Policy": {"audit_quota": 100}}', "the least is 16 KiB"),
        ('{"Policy": {"ceilings": {"Memory": "1g"}}}', "Did you mean 'memory'"),
        ('{"Policy": {"ceilings": {"share": "none"}}}', "takes no ceiling"),
        ('{"Policy": {"ceilings": {"memory": 8}}}', "8 is 8 bytes"),
        ('{"Policy": {"ceilings": {"memory": "1g"}, "ceilings": {"cpus": 1}}}', "'ceilings' twice"),
    ],
)
def test_a_bad_file_stops_every_start_and_names_itself_and_the_cause(files, text, cause):
    files[1].write_text(text)
    with pytest.raises(SandboxError, match=cause) as caught:
        Settings.check({})
    assert str(files[1]) in caught.value.message


@pytest.mark.parametrize("variable", [None, "JUPYTER_NO_CONFIG", "JUPYTER_CONFIG_PATH"])
def test_the_systems_file_wins_key_by_key(files, monkeypatch, variable):
    write(
        files[0],
        max_sandboxes=100,
        retention="1d",
        ceilings={"memory": "64g", "cell_timeout": "none", "cpus": 1},
    )
    write(files[1], max_sandboxes=3, ceilings={"memory": "1g", "cell_timeout": "5m"})
    if variable:
        monkeypatch.setenv(variable, str(files[0].parent))
    policy = load_policy()
    assert (policy.max_sandboxes, policy.ceilings["memory"], policy.ceilings["cell_timeout"]) == (3, GIB, 300)
    assert (policy.ceilings.get("cpus") == 1) == (variable != "JUPYTER_NO_CONFIG")


def test_a_ceiling_lowers_a_default_and_refuses_a_choice(files):
    write(files[1], ceilings={"memory": "1g", "cell_timeout": "30s", "max_lifetime": "9h"})
    values = Settings.check({"memory": "1g"}, defaults={"cell_timeout": 60, "max_lifetime": "8h"}).values()
    assert (values["memory"], values["cell_timeout"], values["max_lifetime"]) == (GIB, 30, 8 * 3600)
    assert Settings.check({}).profile.max_lifetime == 9 * 3600
    for choice in ({"memory": "2g"}, {"cell_timeout": "none"}, {"cell_timeout": 60}):
        with pytest.raises(SandboxError, match="above the ceiling"):
            Settings.check(choice, defaults={"cell_timeout": 60})


def test_a_kernelspec_that_is_run_without_the_provisioner_is_bound_too(files, tmp_path):
    write(files[1], ceilings={"memory": "1g"})
    spec = {"metadata": {"kernel_provisioner": {"config": {"memory": "16 GB"}}}}
    (tmp_path / "kernel.json").write_bytes(json.dumps(spec).encode("utf-8-sig"))
    with pytest.raises(SandboxError, match="above the ceiling of 1 GiB"):
        kernelspec_settings(tmp_path)


@pytest.mark.parametrize(
    "metadata", [[], {"kernel_provisioner": "cellwall"}, {"kernel_provisioner": {"config": [1]}}]
)
def test_a_misshapen_kernelspec_names_the_place(tmp_path, metadata):
    (tmp_path / "kernel.json").write_text(json.dumps({"metadata": metadata}))
    with pytest.raises(SandboxError, match="must be an object"):
        kernelspec_settings(tmp_path)


@pytest.mark.parametrize(
    ("typed", "read_as", "likely"),
    [
        (30, "30 seconds", '"30 days"'),
        (" 30", "30 seconds", '"30 days"'),
        (0.5, "0.5 seconds", '"0.5 days"'),
        ("6M", "6 minutes", '"180 days" for 6 months'),
        ("6 m", "6 minutes", '"180 days" for 6 months'),
    ],
)
def test_a_doubtful_retention_expires_nothing_and_says_what_to_write(files, typed, read_as, likely):
    write(files[0], retention=typed)
    policy = Settings.from_json(json.loads(json.dumps(Settings.check({}).to_json()))).policy
    (doubt,) = policy.doubts
    assert policy.retention is None
    assert str(files[0]) in doubt and f'reads as {read_as}. Write {likely}, or "{read_as}"' in doubt
    for advised in re.findall(r'"(.+?)"', doubt.partition("Write")[2]):
        write(files[0], retention=advised)
        assert load_policy().retention and not load_policy().doubts


@pytest.mark.parametrize(
    ("typed", "seconds"), [("30s", 30), ("6min", 360), ("2D", 172800), (604800, 604800), ("none", None)]
)
def test_a_plain_retention_is_taken_as_written(files, typed, seconds):
    write(files[0], retention=typed)
    assert (load_policy().retention, load_policy().doubts) == (seconds, [])


def test_a_size_or_a_ceiling_with_no_unit_still_binds_and_is_told(files):
    write(files[0], storage_quota=50, ceilings={"max_lifetime": 8, "artifact_limit": "100", "cpus": 1})
    policy = load_policy()
    assert (policy.storage_quota, policy.ceilings["max_lifetime"]) == (50, 8)
    assert re.findall(r'Write "(.+?)"', " ".join(policy.doubts)) == ["50 GiB", "8 hours", "100 MiB"]
    write(files[0], storage_quota=50 * GIB, audit_quota="20 KB", ceilings={"max_lifetime": "8s"})
    assert load_policy().doubts == []


@pytest.mark.parametrize(("quota", "keeps_all"), [(20000, True), ("20000 bytes", False)])
def test_a_doubtful_audit_quota_drops_no_record(files, tmp_path, quota, keeps_all):
    write(files[0], audit_quota=quota)
    home, policy = Home(tmp_path / "state"), load_policy()
    log = audit.AuditLog(home, policy.audit_quota)
    for _ in range(50):
        log.append({"event": "e", "user": "u", "sandbox": "s" * 1000})
    log.close()
    assert (len(list(audit.records(home, pytest.fail))) == 50) == bool(policy.doubts) == keeps_all


def test_only_the_value_that_wins_is_doubted(files):
    write(files[0], retention=30, storage_quota="1g")
    write(files[1], retention="7d", storage_quota=50)
    (doubt,) = load_policy().doubts
    assert load_policy().retention == 7 * 86400 and doubt.startswith(f"In {files[1]}, storage_quota: 50 ")
