import pytest

from cellwall.backends.gvisor.diagnosis import explain
from cellwall.backends.gvisor.launcher import NAMESPACE_REFUSED


@pytest.mark.parametrize(
    ("setting", "value", "advice"),
    [
        ("kernel/unprivileged_userns_clone", "0", "sysctl -w kernel.unprivileged_userns_clone=1"),
        ("kernel/apparmor_restrict_unprivileged_userns", "1", "apparmor_parser"),
        ("kernel/apparmor_restrict_unprivileged_userns", "0", "seccomp=unconfined"),
    ],
)
def test_a_refused_namespace_is_explained_by_the_machines_settings(tmp_path, setting, value, advice):
    (tmp_path / "kernel").mkdir()
    (tmp_path / setting).write_text(value + "\n")
    assert advice in explain(f"{NAMESPACE_REFUSED}: Operation not permitted", tmp_path)
    assert explain("something else", tmp_path) == "something else"
