"""A registry, Debian's mirror and an index. `test_in_a_network.py` runs these."""

import json
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from cellwall import SandboxError
from support import registry
from support.images import MIRROR, Layout, entry, layer, said, sha256
from support.kernels import cellwall, cellwall_json
from support.online_images import BASE, WITH_PYTHON
from support.projects import write
from support.wheels import make_wheel, repack


def test_a_tag_is_resolved_once_with_the_users_login_and_a_layer_is_pulled_once(
    create, served_base, debian, tmp_path, monkeypatch, capfd
):
    def push(text):
        image = Layout(tmp_path / "app", layer(entry("version", text)), base=debian / "base")
        registry.push(image.reference, "app:1", "--format=v2s2", f"--digestfile={tmp_path}/digest")
        return (tmp_path / "digest").read_text(), image.layers[0]["digest"]

    name, (first, shared) = f"{registry.HOST}/app:1", push(os.urandom(4).hex())
    with monkeypatch.context() as without:
        without.delenv("DOCKER_CONFIG")
        assert "skopeo login" in cellwall("images", "pull", name, check=False).stderr
    assert cellwall("images", "pull", name).stdout.strip() == first
    second, _ = push(text := os.urandom(4).hex())
    assert create(image=name, python="none").get_info().root.digest == first != second
    before = served_base.read_text()
    assert "Pulling " in cellwall("images", "pull", name).stderr
    sandbox = create(image=name, python="none")
    assert (sandbox.get_info().root.digest, sandbox.files.read("/version")) == (second, text)
    fetched = served_base.read_text().removeprefix(before)
    assert "/blobs/" in fetched and f"/blobs/{shared}" not in fetched
    assert create(image=f"{registry.HOST}/app@{first}", python="none").files.read("/version") != text
    assert {"name": name, "digest": second}.items() <= next(
        e for e in cellwall_json("images") if e["name"] == name
    ).items()
    assert "Unpacking the image" in capfd.readouterr().err


def test_the_users_proxy_is_used_and_a_registrys_damaged_blob_is_refused(served_base, plain, tmp_path):
    image = Layout(tmp_path / "image", layer(entry("a", os.urandom(8).hex())))
    registry.push(image.reference, "damaged:1")
    digest = image.layers[0]["digest"][7:]
    stored = next(served_base.parent.glob(f"blobs/**/{digest}/data"))
    stored.write_bytes(bytes(stored.stat().st_size))
    pull = ["images", "pull", f"{registry.HOST}/damaged:1"]
    assert "igest" in cellwall(*pull, check=False).stderr
    # The test's web server is no proxy, and says so.
    refused = cellwall(*pull, check=False, env=os.environ | {"HTTPS_PROXY": "http://proxy.test:80"})
    assert "Unsupported method" in refused.stderr


def test_what_docker_save_writes_starts(create, debian, tmp_path):
    command = [
        "skopeo",
        "copy",
        "--quiet",
        f"oci:{debian}/base",
        f"docker-archive:{tmp_path}/saved.tar:debian:12",
    ]
    subprocess.run(command, check=True)
    assert "Debian" in create(image=tmp_path / "saved.tar", python="none").files.read("/etc/os-release")


def test_apt_installs_through_a_granted_mirror_alone_and_an_undo_takes_it_back(create, mirror):
    install = "apt-get update -o APT::Update::Error-Mode=any && apt-get install -y hello && hello"
    closed = create(image=BASE, python="none")
    assert closed.commands.run(install).exit_code and not mirror.heard
    sandbox = create(image=BASE, python="none", network=[MIRROR], steps=3)
    assert said(sandbox, install).endswith("Hello, world!")
    sandbox.pause()
    assert said(sandbox, "useradd -m ada && su ada -c 'hello -g $USER'") == "ada"
    sandbox.undo(2)
    assert sandbox.commands.run("hello").exit_code == 127


def test_a_build_reaches_only_what_is_granted(create, mirror, folder):
    checksum = sha256((mirror.wheels / "Packages").read_bytes())
    for line in (
        f"ADD --checksum={checksum} http://{MIRROR}/static/Packages /list",
        "RUN apt-get update -o APT::Update::Error-Mode=any && touch /list",
    ):
        write(
            folder, {"Dockerfile": f"FROM {BASE}\nENV NEW={os.urandom(4).hex()}\nCOPY Dockerfile /\n{line}"}
        )
        mirror.heard.clear()
        with pytest.raises(SandboxError, match=r"line 4: .*reaches only the hosts"):
            create(dockerfile=folder, python="none", network=["other.test"])
        assert not mirror.heard
        sandbox = create(dockerfile={"path": folder, "network": MIRROR}, python="none")
        assert sandbox.files.exists("/list") and mirror.heard and sandbox.get_info().network == []


def test_cells_use_the_images_python_with_ipykernel_supplied(create, mirror, stocked, folder):
    write(folder, {"Dockerfile": f"{WITH_PYTHON}ENV NEW={os.urandom(4).hex()}\n"})
    stocked.login = b"another:login"
    unsupplied = create(dockerfile=folder, network=[MIRROR])
    assert said(unsupplied, "python3 -V") and "could not be fetched" in unsupplied.run_code("1").error.value
    stocked.login = None
    repack(stocked.wheels, "cloudpickle")
    make_wheel(stocked.wheels, "added", scripts="added = added:VERSION.strip")
    write(folder, {"Dockerfile": WITH_PYTHON})
    sandbox = create(dockerfile=folder, network=[MIRROR], packages=["added"])
    assert (root := sandbox.get_info().root).python == "image"
    assert said(sandbox, "python3 -V") == f"Python {root.python_version}"
    cell = "import sys, pytest; sys.executable, pytest.__file__.startswith('/usr/lib/python3/')"
    assert sandbox.run_code(cell).text == "('/usr/bin/python3', True)"
    assert sandbox.commands.run("python3 -c 'import ipykernel'").exit_code == 1
    assert sandbox.run_code("%pip install added\nimport added; added.VERSION").text == "'1.0'"
    assert said(sandbox, "python3 -c 'import added; print(added.VERSION)'; added 2>&1; true").split() == [
        "1.0",
        "1.0",
    ]
    bill = json.loads(cellwall("sbom", "--sandbox", sandbox.sandbox_id).stdout)
    assert {"pytest", "ipykernel", "added", "libc6"} <= {each["name"] for each in bill["components"]}


def test_eight_forks_each_try_another_patch(create, mirror, folder):
    write(folder, {"Dockerfile": WITH_PYTHON})
    sandbox = create(dockerfile=folder, network=[MIRROR], python="none", memory="512MiB")
    sandbox.files.write("/testbed/area.py", "def area(side):\n    return side\n")
    sandbox.files.write(
        "/testbed/test_area.py", "from area import area\ndef test():\n    assert area(3) == 9\n"
    )
    assert sandbox.commands.run("python3 -m pytest", cwd="/testbed").exit_code == 1

    def passes(power, fork):
        with fork:
            patch = f"--- area.py\n+++ area.py\n@@ -2 +2 @@\n-    return side\n+    return side**{power}\n"
            return not fork.commands.run(
                "patch -p0 && python3 -m pytest", cwd="/testbed", stdin=patch
            ).exit_code

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(passes, range(8), sandbox.fork(8))) == [power == 2 for power in range(8)]
    assert "**" not in sandbox.files.read("/testbed/area.py")
