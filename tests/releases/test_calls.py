"""A program that started before an upgrade goes on calling its functions in today's sandboxes."""

import runpy
from types import SimpleNamespace

from cellwall import Sandbox

BASE = 10


def test_todays_guest_runs_a_function_that_the_release_packed(release, own_home, folder, monkeypatch):
    released = runpy.run_path(str(release.source / "kernel_provisioner/cellwall/sdk/functions.py"))
    monkeypatch.setattr("cellwall.sdk.sandbox.functions", SimpleNamespace(**released))
    monkeypatch.chdir(folder)

    def power(exponent, *, factor=2):
        return factor if exponent == 0 else BASE * power(exponent - 1)

    with Sandbox.create(preload=[]) as sandbox:
        assert sandbox.call(power, 3) == 2000
