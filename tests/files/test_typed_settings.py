"""A setting that may not mean what its author meant is told where they will see it, and loses nothing."""

import pytest

from cellwall import Sandbox
from support.kernels import cellwall, cellwall_json

pytestmark = pytest.mark.gvisor_only


def test_a_kernel_tells_of_doubtful_lines_and_values_once(kernels, folder, policy, own_home):
    policy(retention=30, storage_quota=50)
    for name in ("a.csv", "b.csv", "c.csv"):
        (folder / name).touch()
    (folder / ".cellwallignore").write_text(".\\a.csv  # private\nC:\\work\\b.csv\n")
    kernel = kernels.start()
    first = kernel.ok("import os; os.listdir()")
    assert first.value == ["c.csv"]
    for said in (".cellwallignore, line 2", "retention: 30 reads as 30 seconds", 'Write "50 GiB"'):
        assert said in first.shown
    assert kernel.ok("1").shown == ""
    refused = kernel.run("%checkpoint one")
    assert refused.code == "quota_exceeded" and "no unit counts bytes" in refused.traceback


@pytest.mark.thorough
def test_gc_removes_nothing_until_the_retention_has_a_unit(policy, empty_home, environment):
    policy(retention=0.001)
    flags = ("--python", environment.python)
    assert "Until then, nothing expires" in cellwall("setup", *flags).stderr
    with Sandbox.create(python=environment.python) as sandbox:
        assert sandbox.run_code("open('a.txt', 'w').write('a')").results[0].text == "1"
    findings = cellwall_json("doctor", *flags)
    assert [each["verdict"] for each in findings if "0.001 seconds" in each["detail"]] == ["weak"]
    assert "reads as 0.001 seconds" in cellwall("gc").stderr
    assert [each["path"] for each in cellwall_json("artifacts")] == ["a.txt"]
    policy(retention="0.001 seconds")
    assert cellwall("gc").stderr == "" and cellwall_json("artifacts") == []
