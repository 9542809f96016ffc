"""A policy's `allow`, and whom a refusal comes from."""

import json

import pytest
from jupyter_core import paths as jupyter_paths

from cellwall import SandboxError
from cellwall.model.policy import load_policy
from cellwall.model.rules import Restrictions
from cellwall.model.settings import Settings
from cellwall.model.tenants import Tenant

ALLOW = [
    "network:warehouse.corp:5432",
    "network:*.lake.corp",
    "network:web.corp:443",
    "package:Scikit_Learn",
    "read:/srv/data",
]


@pytest.mark.parametrize(
    ("kind", "subject", "is_allowed"),
    [
        ("network", "warehouse.corp:5432", True),
        ("network", "warehouse.corp:5432@10.0.0.5", True),
        ("network", "warehouse.corp:5432@10.6.6.6", False),
        ("network", "warehouse.corp:22", False),
        ("network", "10.0.0.5:5432", False),
        ("network", "a.lake.corp", True),
        ("network", "*.lake.corp:9000", True),
        ("network", "a.lake.corp.example.com", False),
        ("network", "web.corp", False),
        ("package", "scikit-learn>=1", True),
        ("package", "scikit-learn other", False),
        ("package", "*", False),
        ("environment", "/project/uv.lock", False),
        ("read", "/srv/data/a.csv", True),
        ("read", "/srv/database", False),
        ("read", "", False),
        ("tool", "git", True),
    ],
)
def test_of_a_kind_that_it_names_only_what_matches_is_allowed(policy, kind, subject, is_allowed):
    policy(allow=ALLOW, forbid=["network:10.6.*"])
    assert (Restrictions(load_policy().rules).why_refused(kind, subject) is None) == is_allowed


def test_settings_are_bound_too_and_a_packages_dependencies_are_not(policy):
    policy(allow=ALLOW)
    Settings.check({"network": ["warehouse.corp:5432"], "packages": ["scikit-learn"]})
    assert Restrictions(load_policy().rules).why_forbidden("package", "scipy") is None
    for profile in (
        {"network": ["example.com"]},
        {"packages": "any"},
        {"share": "project"},
        {"mounts": {"/m": "/usr"}},
    ):
        with pytest.raises(SandboxError, match="the policy allows only"):
            Settings.check(profile)


def test_neither_a_user_nor_a_tenant_widens_it_and_a_refusal_says_whose_it_is(policy, tmp_path, monkeypatch):
    (system := tmp_path / "cellwall_config.json").write_text(json.dumps({"Policy": {"allow": ALLOW}}))
    monkeypatch.setattr(jupyter_paths, "SYSTEM_CONFIG_PATH", [str(tmp_path)])
    policy(allow=["network:example.com", "network:*.lake.corp"])
    tenant = Tenant("a", "token", rules={"allow": ["network:example.com", "network:a.lake.corp"]})
    monkeypatch.setattr("os.getuid", lambda: system.stat().st_uid + 1)
    rules = Restrictions(tenant.policy().rules)
    assert rules.why_refused("network", "a.lake.corp") is None
    assert rules.why_refused("network", "example.com").endswith(
        f"(set by this machine's administrator, in {system})"
    )
    assert "the server's operator" in rules.why_refused("network", "b.lake.corp")
