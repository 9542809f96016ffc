import json

import pytest

from cellwall import SandboxError
from cellwall.model.limit_subjects import RAISABLE
from cellwall.model.profile import Profile, check
from cellwall.model.settings import Settings


def profile(**values):
    return check(Profile, values, "the test")


@pytest.mark.parametrize(
    ("typed", "size"),
    [
        ("512MiB", 512 << 20),
        ("2 GB", 2 * 10**9),
        ("2g", 2 << 30),
        (" 1.5 gib ", 3 << 29),
        ("1\u00a0Gi", 1 << 30),
        (2**30, 2**30),
        ("300000000", 3 * 10**8),
    ],
)
def test_sizes(typed, size):
    assert profile(memory=typed).memory == size


@pytest.mark.parametrize(
    ("typed", "seconds"),
    [("90s", 90), ("15m", 900), ("1.5H", 5400), (2, 2), ("2 days", 172800), ("None", None), (None, None)],
)
def test_durations(typed, seconds):
    assert profile(idle_timeout=typed).idle_timeout == seconds


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ({"memory": "1,5 GB"}, "memory: '1,5 GB' is not a size"),
        ({"memory": 512}, "memory: 512 is 512 bytes, and the least is 256 MiB"),
        ({"memory": True}, "memory: True is not a size"),
        ({"disk": float("inf")}, "disk: inf is not a size"),
        ({"cell_timeout": -1}, "cell_timeout: -1 is not a time above zero"),
        ({"cpus": 0}, "cpus: 0 is not allowed"),
        ({"cpus": "nan"}, "cpus: 'nan' is not allowed"),
        ({"idle_action": "hybernate"}, "idle_action: 'hybernate' is not allowed. Did you mean 'hibernate'"),
        ({"share": "*.csv"}, "share: .* a list of globs"),
        ({"share": ["../x"]}, "share: .* use `mounts`"),
        ({"preload": ["a;b"]}, "preload: 'a;b' is not the name of a module"),
        ({"env": {"A=B": "1"}}, "env: 'A=B' cannot name a variable"),
        ({"mounts": {"/usr/data": "/usr"}}, "mounts: /usr/data lies in a folder of the sandbox's own"),
        ({"mounts": {"/data": "/no/such"}}, "mounts: /no/such is not a folder"),
        ({"mounts": {"/data": "/"}}, "mounts: / overlaps Cellwall's own state"),
        ({"python": "/no/such"}, "python: /no/such is not a program"),
        ({"Memory": 1, "zzz": 1}, "Did you mean 'memory'.* 'zzz' is not a setting. The choices are"),
    ],
)
def test_a_bad_value_is_refused_with_its_key(values, cause):
    with pytest.raises(SandboxError, match=cause) as refusal:
        profile(**values)
    assert refusal.value.code == "invalid_argument"


def test_a_checked_profile_is_json_that_checks_the_same_again(tmp_path):
    checked = profile(
        share=["*.csv"], mounts={"data": str(tmp_path)}, env={"N": 1}, outputs=None, tools="git, dot"
    )
    assert profile(**json.loads(json.dumps(vars(checked)))).model_dump() == checked.model_dump()


def test_checked_settings_have_every_key_and_only_their_limits_can_change():
    settings = Settings.check({})
    assert (
        settings.values().keys() == Profile.model_fields.keys()
        and vars(settings.limits).keys() == RAISABLE.keys()
    )
    with pytest.raises(AttributeError):
        settings.profile.network = ["api.example.com"]
