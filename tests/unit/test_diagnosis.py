import pytest

from cellwall.backends.gvisor.diagnosis import explain, why_not_saved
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


@pytest.mark.parametrize(
    ("log", "cause"),
    [
        (
            'Traceback (most recent call last):\n  File "a.py", line 1\n    f()\nOSError: no room\n',
            "OSError: no room",
        ),
        ("panic: bad page\n\ngoroutine 1 [running]:\nmain.f()\n\t/a.go:1\n", "panic: bad page"),
        ("flag provided but not defined: -x\nUsage:\n  -a\n  -b\n", "flag provided but not defined: -x"),
        (
            '{"msg":"mount \\"a\\" failed","level":"error","time":"t"}EOF\n{"msg":"EOF","level":"error"}',
            'mount "a" failed',
        ),
        ("cut short:\ngoroutine 7 [running]:\nmain.f()\n", "cut short:"),
        ("", "It ended without a word."),
    ],
)
def test_the_cause_is_picked_out_of_the_last_words(log, cause):
    assert explain(log) == cause


@pytest.mark.parametrize("verb", ["restored", "saved"])
def test_a_deleted_open_file_is_recognised_in_the_words_of_either_release(verb):
    assert "close it" in why_not_saved(f'gofer.dentry("/a"): invalidated dentries can\'t be {verb}')
