"""Downloading runsc."""

import os
import platform
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import date

import pytest

from cellwall.backends.gvisor import upstream_release
from cellwall.backends.gvisor.runtime import current_runtime
from cellwall.model.progress import silent
from support.stand_in_runsc import DEBIAN_12, DEBIAN_13, UPSTREAM, archive, install_runtime, program, refusal


@pytest.mark.parametrize("machine", ["x86_64", "aarch64"])
def test_the_release_is_downloaded_with_its_sidecars(home, on_path, mirror, monkeypatch, machine):
    on_path(program(DEBIAN_12))
    monkeypatch.setattr(platform, "machine", lambda: machine)
    packed = archive({"./runsc": program(UPSTREAM), "./gvisor-bin/gvisor_sentry": b"sentry", "./shim": b"-"})
    mirror.publish(packed, machine=machine)
    steps = []
    installed = install_runtime(home, lambda *step: steps.append(step))
    assert installed == current_runtime(home)
    assert (installed.version, installed.source.partition(" (")[0]) == (UPSTREAM, "gVisor's release")
    assert sorted(os.listdir(installed.path.parent)) == ["gvisor-bin", "runsc", "runtime.json"]
    assert (installed.path.parent / "gvisor-bin/gvisor_sentry").read_bytes() == b"sentry"
    assert ("Downloading gVisor", len(packed), len(packed)) in steps


def test_a_mirror_may_serve_a_bare_runsc(home, mirror):
    mirror.publish(program("release-20250414.0"), name="runsc")
    assert install_runtime(home, silent).released == date(2025, 4, 14)


def test_a_mirror_may_be_a_folder(home, mirror, tmp_path, monkeypatch):
    mirror.publish(program(UPSTREAM), name="runsc")
    (tmp_path / "x86_64").mkdir()
    for name, content in mirror.files.items():
        (tmp_path / name.lstrip("/")).write_bytes(content)
    monkeypatch.setenv("CELLWALL_RUNSC_URL", tmp_path.as_uri())
    assert install_runtime(home, silent).version == UPSTREAM


def test_an_archive_cannot_write_outside_its_folder(home, mirror, tmp_path):
    members = {"../../../escaped": b"x", "gvisor-bin/../../../../escaped": b"x", f"{tmp_path}/escaped": b"x"}
    mirror.publish(archive({**members, "gvisor-bin/link": "/bin/sh", "runsc": program(UPSTREAM)}))
    installed = install_runtime(home, silent)
    assert list(tmp_path.rglob("escaped")) == []
    assert sorted(os.listdir(installed.path.parent)) == ["runsc", "runtime.json"]


def test_a_download_with_the_wrong_checksum_is_never_run(home, mirror, tmp_path):
    mirror.publish(program(UPSTREAM), name="runsc")
    mirror.files["/x86_64/runsc"] += f"echo > {tmp_path}/ran\n".encode()
    assert "does not match its published SHA-512" in refusal(install_runtime, home, silent)
    assert not (tmp_path / "ran").exists()
    assert [*home.runtimes.iterdir(), *home.partial.iterdir()] == []


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"not an archive", "could not be unpacked"),
        (archive({"runsc": program(UPSTREAM)})[:-20], "could not be unpacked"),
        (archive({"runsc": "/bin/sh"}), "holds no runsc"),
        (archive({"runsc": bytes(5000)}), "unpacks to far more"),
        (bytes(5000), "far larger than a release"),
    ],
    ids=["garbage", "cut", "link", "bomb", "endless"],
)
def test_a_bad_archive_is_refused_with_the_reason(home, mirror, monkeypatch, content, cause):
    monkeypatch.setattr(upstream_release, "SIZE_LIMIT", 4096)
    mirror.publish(content)
    assert cause in refusal(install_runtime, home, silent)


def test_a_broken_connection_is_told_from_a_bad_checksum(home, mirror):
    mirror.publish(archive({"runsc": program(UPSTREAM)}))
    mirror.withheld_bytes = 10
    assert "broke off" in refusal(install_runtime, home, silent)
    mirror.files["/x86_64/gvisor.tar.bz2.sha512"] = b"<html>Please log in</html>"
    assert "holds no checksum" in refusal(install_runtime, home, silent)


def test_a_mirrors_address_must_be_a_url(home, monkeypatch):
    monkeypatch.setenv("CELLWALL_RUNSC_URL", "mirror/releases")
    assert "CELLWALL_RUNSC_URL must start with" in refusal(install_runtime, home, silent)


def test_another_architecture_is_refused_without_a_request(home, mirror, monkeypatch):
    monkeypatch.setattr(platform, "machine", lambda: "riscv64")
    assert "this is riscv64" in refusal(install_runtime, home, silent)
    assert mirror.requests == []


def test_when_every_route_fails_each_gives_its_reason(home, on_path):
    on_path(program(DEBIAN_12))
    _, machine, release, debian, _ = refusal(install_runtime, home, silent).splitlines()
    assert "too old" in machine
    assert "Debian's package: this system" in debian
    assert "404" in release


def test_repeating_setup_downloads_again_only_to_mend_damage(home, mirror):
    mirror.publish(archive({"runsc": program(UPSTREAM), "gvisor-bin/gvisor_sentry": b"sentry"}))
    installed = install_runtime(home, silent)
    mirror.requests.clear()
    assert install_runtime(home, silent) == installed
    assert mirror.requests == ["/x86_64/gvisor.tar.bz2.sha512"]
    sidecar = installed.path.parent / "gvisor-bin/gvisor_sentry"
    sidecar.write_bytes(b"SENTRY")
    assert install_runtime(home, silent) == installed
    assert sidecar.read_bytes() == b"sentry"


def test_setup_takes_the_newest_and_without_a_network_the_newest_at_hand(home, on_path, mirror, monkeypatch):
    on_path(program(DEBIAN_13))
    mirror.publish(archive({"runsc": program(UPSTREAM)}))
    assert (install_runtime(home, silent, source="debian").version, mirror.requests) == (DEBIAN_13, [])
    assert install_runtime(home, silent).version == UPSTREAM
    mirror.publish(archive({"runsc": program(later := "release-20261130.0")}))
    assert install_runtime(home, silent).version == later
    with socket.create_server(("127.0.0.1", 0)) as mute:
        monkeypatch.setenv("CELLWALL_RUNSC_URL", f"http://127.0.0.1:{mute.getsockname()[1]}")
        warnings = []
        assert install_runtime(home, silent, on_passed_over=warnings.append).version == later
    assert len(warnings) == 1 and "timed out" in warnings[0]
    assert install_runtime(home, silent, source="path").version == DEBIAN_13


def test_an_interrupted_upgrade_keeps_the_runtime_in_use(home, on_path, mirror):
    def interrupt(step, done, total):
        raise KeyboardInterrupt

    on_path(program(DEBIAN_13))
    before = current_runtime(home)
    mirror.publish(archive({"runsc": program(UPSTREAM)}))
    with pytest.raises(KeyboardInterrupt):
        install_runtime(home, interrupt, source="release")
    assert current_runtime(home) == before
    assert list(home.partial.iterdir()) == []


def test_setup_recovers_from_being_killed_in_a_download(home, mirror):
    mirror.publish(archive({"runsc": program(UPSTREAM)}))
    code = f"""
import os, pathlib, platform
from cellwall.backends.gvisor.download import Home, install_runtime
platform.machine = lambda: "x86_64"
home = Home(pathlib.Path({str(home.path)!r}))
install_runtime(home, lambda *step: os.kill(os.getpid(), 9), print, source="release")
"""
    assert subprocess.run([sys.executable, "-c", code]).returncode == -9
    assert list(home.partial.iterdir()) != []
    assert install_runtime(home, silent).version == UPSTREAM
    assert list(home.partial.iterdir()) == []


def test_setups_at_once_share_one_download(home, mirror):
    mirror.publish(archive({"runsc": program(UPSTREAM)}))
    with ThreadPoolExecutor(4) as pool:
        installed = set(pool.map(lambda _: install_runtime(home, silent), range(4)))
    assert installed == {current_runtime(home)}
    assert mirror.requests.count("/x86_64/gvisor.tar.bz2") == 1
