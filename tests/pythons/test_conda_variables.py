"""Activation, on environments that have conda's records and none of its packages."""

import json

import pytest

from cellwall import SandboxError
from cellwall.model.progress import silent
from cellwall.sealing.conda import activated_paths, conda_packages
from cellwall.sealing.contents import guest_path
from cellwall.sealing.seal import seal
from cellwall.store.home import Home
from cellwall.store.images import current_image


@pytest.fixture
def prefix(tmp_path):
    for name in ("conda-meta", "etc/conda/activate.d", "etc/conda/env_vars.d", "share/a", "share/b"):
        (tmp_path / "venv" / name).mkdir(parents=True)
    return tmp_path / "venv"


def activate(prefix, script):
    (prefix / "etc/conda/activate.d/package.sh").write_text(script)
    return activated_paths(str(prefix))


def test_scripts_packages_and_the_users_own_settings_are_applied_in_condas_order(prefix):
    a, b = f"{prefix}/share/a", f"{prefix}/share/b"
    (prefix / "etc/conda/env_vars.d/package.json").write_text(json.dumps({"PACKAGE": a, "USER_WINS": a}))
    (prefix / "conda-meta/state").write_text(json.dumps({"env_vars": {"USER_WINS": b, "SCRIPT_WINS": b}}))
    found = activate(prefix, 'echo noise; cd "$CONDA_PREFIX"; export SCRIPT_WINS="$PACKAGE"')
    assert found == {"CONDA_PREFIX": [str(prefix)], "PACKAGE": [a], "USER_WINS": [b], "SCRIPT_WINS": [a]}


def test_only_existing_paths_inside_the_environment_pass(prefix, monkeypatch):
    prefix.with_name("venv-other").mkdir()
    monkeypatch.setenv("HOSTS_OWN", f"{prefix}/share/a")
    found = activate(
        prefix,
        """
        export TOKEN=secret OUTSIDE=/usr BESIDE="$CONDA_PREFIX-other" CLIMBS="$CONDA_PREFIX/share/../.."
        export FLAGS="$CONDA_PREFIX/share --token=secret" COPIED="$HOSTS_OWN"
        export LIST="secret:$CONDA_PREFIX/share/a:/usr:$CONDA_PREFIX/share/b/"
        """,
    )
    assert found == {"CONDA_PREFIX": [str(prefix)], "LIST": [f"{prefix}/share/a", f"{prefix}/share/b"]}


def test_a_script_that_ends_the_shell_is_reported(prefix):
    with pytest.raises(SandboxError, match=r"activate\.d ended the shell\. no licence"):
        activate(prefix, "echo no licence; exit 1")


def test_a_change_of_variables_or_of_native_packages_seals_again(prefix, environment):
    home, script = Home.current(), prefix / "etc/conda/activate.d/package.sh"

    def sealed_after(path, text):
        path.write_text(text)
        assert current_image(home, environment.python, []) is None
        return seal(home, environment.python, [], silent, None).env

    assert sealed_after(script, 'export DATA="$CONDA_PREFIX/share/a"')["DATA"] == guest_path(
        f"{prefix}/share/a"
    )
    state = json.dumps({"env_vars": {"MORE": f"{prefix}/share/b"}})
    assert sealed_after(prefix / "conda-meta/state", state)["MORE"] == guest_path(f"{prefix}/share/b")
    assert "DATA" not in sealed_after(script, "")
    assert current_image(home, environment.python, []) is not None
    (prefix / "conda-meta/proj-9.0-0.json").write_text("{}")
    assert current_image(home, environment.python, []) is None


def test_a_private_channels_token_stays_out_of_the_bill(prefix):
    record = {"name": "lib", "version": "1", "build": "0", "subdir": "linux-64"}
    record["channel"] = "https://user:secret@conda.example/t/secret/team/linux-64"
    (prefix / "conda-meta/lib-1-0.json").write_text(json.dumps(record))
    assert [each.channel for each in conda_packages(str(prefix))] == ["team"]
