"""Finding, copying, pinning and downloading runsc. Shell scripts stand in for its releases."""

import hashlib
import io
import json
import os
import platform
import subprocess
import sys
import tarfile
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import date
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from cellwall.backends.gvisor import download, runtime, upstream_release
from cellwall.backends.gvisor.flags import flags_for
from cellwall.backends.gvisor.runtime import current_runtime, pinned_runtime, release_date, upgrade_advice
from cellwall.model.errors import ErrorCode, ProgramUnavailable, SandboxError
from cellwall.model.progress import silent
from cellwall.store.home import Home

DEBIAN_12, DEBIAN_13, UPSTREAM = "0.0~20221219.0", "0.0~20240729.0", "release-20260817.0"


def install_runtime(home, progress, trial=lambda runtime: None, **options):
    return download.install_runtime(home, progress, trial, **options)


def program(version, flags="-platform: systrap"):
    return f'#!/bin/sh\n[ $1 = flags ] && echo "{flags}" || echo "runsc version {version}"\n'.encode()


def archive(members):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:bz2") as tar:
        for name, content in members.items():
            member = tarfile.TarInfo(name)
            if isinstance(content, str):
                member.type, member.linkname, content = tarfile.SYMTYPE, content, b""
            member.size = len(content)
            tar.addfile(member, io.BytesIO(content))
    return packed.getvalue()


class Mirror(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), MirrorRequest)
        self.files = {}
        self.requests = []
        self.withheld_bytes = 0

    def publish(self, content, name="gvisor.tar.bz2", machine="x86_64"):
        self.files[f"/{machine}/{name}"] = content
        self.files[f"/{machine}/{name}.sha512"] = f"{hashlib.sha512(content).hexdigest()}  {name}\n".encode()


class MirrorRequest(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        content = self.server.files.get(self.path)
        if content is None:
            return self.send_error(404)
        self.send_response(200)
        self.send_header("Content-Length", len(content))
        self.end_headers()
        withheld = 0 if self.path.endswith(".sha512") else self.server.withheld_bytes
        self.wfile.write(content[: len(content) - withheld])

    def log_message(self, *arguments):
        pass


@pytest.fixture(autouse=True)
def mirror(monkeypatch):
    with Mirror() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("CELLWALL_RUNSC_URL", f"http://127.0.0.1:{server.server_port}/")
        monkeypatch.setenv("no_proxy", "*")
        monkeypatch.setattr(platform, "machine", lambda: "x86_64")
        yield server
        server.shutdown()


@pytest.fixture(autouse=True)
def on_path(tmp_path, monkeypatch):
    """Puts a runsc on a PATH that holds nothing else, not even apt."""
    folder = tmp_path / "bin"
    folder.mkdir()
    monkeypatch.setenv("PATH", str(folder))
    monkeypatch.setattr(runtime, "ELF_MAGIC", b"#!/bin/sh")

    def install(content):
        (folder / "runsc").write_bytes(content)
        (folder / "runsc").chmod(0o755)
        return folder / "runsc"

    return install


@pytest.fixture
def home(tmp_path):
    return Home(tmp_path / "home")


def refusal(function, *arguments, **options):
    with pytest.raises(SandboxError) as caught:
        function(*arguments, **options)
    assert caught.value.code is ErrorCode.BACKEND_UNAVAILABLE
    return caught.value.message


@pytest.mark.parametrize(
    ("version", "released"),
    [
        ("0.0~20240729.0", date(2024, 7, 29)),
        ("release-20250414.0", date(2025, 4, 14)),
        ("release-20250414.0-31-g20250101abcd-dirty", date(2025, 4, 14)),
        ("20250414.0", date(2025, 4, 14)),
        ("nightly-2025-04-14", date(2025, 4, 14)),
        ("a20250101bcd", None),
        ("release-20251399.0", None),
        ("VERSION_MISSING", None),
    ],
)
def test_release_dates_are_read_from_every_kind_of_version(version, released):
    assert release_date(version) == released


def test_runsc_on_path_is_adopted_as_a_copy_that_an_upgrade_leaves_alone(home, on_path):
    original = on_path(program(DEBIAN_13))
    adopted = current_runtime(home)
    on_path(program(UPSTREAM))
    assert adopted.digest == hashlib.sha256(program(DEBIAN_13)).hexdigest()
    assert adopted.path == home.runtimes / adopted.digest / "runsc"
    assert adopted.path.read_bytes() == program(DEBIAN_13)
    assert (adopted.version, adopted.released) == (DEBIAN_13, date(2024, 7, 29))
    assert str(original) in adopted.source


def test_the_chosen_runtime_is_found_without_starting_a_process(home, on_path, monkeypatch):
    on_path(program(DEBIAN_13))
    adopted = current_runtime(home)
    monkeypatch.delattr(subprocess, "Popen")
    assert current_runtime(home) == adopted


def test_looking_up_a_runtime_imports_nothing_that_downloads():
    code = f"import sys, {runtime.__name__}; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"urllib.request", "ssl", "tarfile"} & set(modules)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "there is no runsc on PATH"),
        (program(DEBIAN_12), f"too old (it is {DEBIAN_12}"),
        (program("release-20240722.0"), "too old"),
        (program("VERSION_MISSING", flags="-platform: ptrace"), "too old"),
        (b"#!/bin/sh\necho runc version 1.1\n", "does not answer `--version` as runsc does"),
        (b"#!/usr/bin/env shim\n", "is a script or wrapper"),
        (b"#!/bin/shell-of-another-machine\n", "cannot run on this machine"),
    ],
)
def test_an_unusable_runsc_is_named_and_nothing_is_downloaded(home, on_path, mirror, content, cause):
    if content:
        on_path(content)
    message = refusal(current_runtime, home)
    assert cause in message
    assert "`cellwall setup`" in message
    assert mirror.requests == []
    assert list(home.runtimes.iterdir()) == []


def test_a_build_without_a_date_is_judged_by_its_features(home, on_path):
    on_path(program("VERSION_MISSING"))
    assert "does not say when" in upgrade_advice(current_runtime(home), date(2026, 1, 1))


def test_a_runsc_in_the_working_folder_is_never_run(home, on_path, monkeypatch):
    monkeypatch.chdir(on_path(program(UPSTREAM)).parent)
    monkeypatch.setenv("PATH", ":.")
    assert "there is no runsc on PATH" in refusal(current_runtime, home)


def test_sidecars_beside_a_linked_runsc_are_copied_for_any_user_to_run(home, tmp_path):
    (tmp_path / "opt/gvisor-bin").mkdir(parents=True)
    (tmp_path / "opt/gvisor-bin/gvisor_sentry").write_bytes(b"sentry")
    (tmp_path / "opt/runsc").write_bytes(program(UPSTREAM))
    (tmp_path / "opt/runsc").chmod(0o700)
    (tmp_path / "bin/runsc").symlink_to(tmp_path / "opt/runsc")
    umask = os.umask(0o077)
    try:
        copy = current_runtime(home).path
    finally:
        os.umask(umask)
    sidecar = copy.parent / "gvisor-bin/gvisor_sentry"
    assert sidecar.read_bytes() == b"sentry"
    assert {path.stat().st_mode & 0o777 for path in (copy, sidecar, sidecar.parent)} == {0o755}


def test_setup_picks_up_an_upgrade_and_keeps_the_old_copy_for_checkpoints(home, on_path):
    on_path(program(DEBIAN_13))
    old = install_runtime(home, silent)
    on_path(program(UPSTREAM))
    assert install_runtime(home, silent).version == UPSTREAM
    assert current_runtime(home).version == UPSTREAM
    assert pinned_runtime(home, old.digest) == old


@pytest.mark.parametrize("digest", ["0" * 64, "../runtimes", ""])
def test_a_checkpoint_whose_runtime_is_gone_is_incompatible(home, digest):
    with pytest.raises(SandboxError) as caught:
        pinned_runtime(home, digest)
    assert caught.value.code is ErrorCode.CHECKPOINT_INCOMPATIBLE


@pytest.mark.parametrize("record", ["", "[]", '{"format": 1, "digest": 7}', '{"format": 1}'])
def test_a_damaged_choice_is_reported_and_mended(home, on_path, record):
    (home.runtimes / "current.json").write_text(record)
    assert "missing or damaged" in refusal(current_runtime, home)
    on_path(program(DEBIAN_13))
    assert current_runtime(home).version == DEBIAN_13


def test_a_later_releases_choice_is_not_overwritten_by_a_kernel_start(home, on_path):
    on_path(program(DEBIAN_13))
    (home.runtimes / "current.json").write_text('{"format": 99}')
    assert "a later release of Cellwall" in refusal(current_runtime, home)
    assert json.loads((home.runtimes / "current.json").read_text()) == {"format": 99}


def test_advice_gives_the_age_and_warns_once_it_is_great(home, on_path):
    on_path(program(DEBIAN_13))
    fresh, stale = (upgrade_advice(current_runtime(home), date(year, 8, 8)) for year in (2024, 2026))
    assert "10 days ago" in fresh and "security" not in fresh
    assert "24 months ago" in stale and "security" in stale
    assert "cellwall setup" in fresh and "cellwall setup" in stale


@pytest.mark.parametrize("machine", ["x86_64", "aarch64"])
def test_the_release_is_downloaded_with_its_sidecars(home, on_path, mirror, monkeypatch, machine):
    on_path(program(DEBIAN_12))
    monkeypatch.setattr(platform, "machine", lambda: machine)
    packed = archive({"./runsc": program(UPSTREAM), "./gvisor-bin/gvisor_sentry": b"sentry", "./shim": b"-"})
    mirror.publish(packed, machine=machine)
    steps = []
    installed = install_runtime(home, lambda *step: steps.append(step))
    assert installed == current_runtime(home)
    assert (installed.version, installed.source) == (UPSTREAM, "gVisor's release")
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
    _, machine, debian, release, _ = refusal(install_runtime, home, silent).splitlines()
    assert "too old" in machine
    assert "Debian's package: this system" in debian
    assert "404" in release


def test_repeating_setup_downloads_again_only_to_mend_damage(home, mirror):
    mirror.publish(archive({"runsc": program(UPSTREAM), "gvisor-bin/gvisor_sentry": b"sentry"}))
    installed = install_runtime(home, silent)
    mirror.requests.clear()
    assert install_runtime(home, silent) == installed
    assert mirror.requests == []
    sidecar = installed.path.parent / "gvisor-bin/gvisor_sentry"
    sidecar.write_bytes(b"SENTRY")
    assert install_runtime(home, silent) == installed
    assert sidecar.read_bytes() == b"sentry"


def test_a_plain_setup_does_not_undo_an_upgrade(home, on_path, mirror):
    on_path(program(DEBIAN_13))
    mirror.publish(archive({"runsc": program(UPSTREAM)}))
    assert install_runtime(home, silent).version == DEBIAN_13
    assert install_runtime(home, silent, source="release").version == UPSTREAM
    assert install_runtime(home, silent).version == UPSTREAM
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


def fails_on(version):
    def trial(candidate):
        if candidate.version == version:
            raise ProgramUnavailable("It cannot restore.")

    return trial


def test_a_runsc_that_fails_its_trial_leaves_the_earlier_one_in_use(home, on_path):
    on_path(program(DEBIAN_13))
    earlier = install_runtime(home, silent)
    on_path(program(UPSTREAM))
    message = refusal(install_runtime, home, silent, fails_on(UPSTREAM), source="path")
    assert f"runsc {DEBIAN_13} stays in use" in message and "It cannot restore." in message
    warnings = []
    assert install_runtime(home, silent, fails_on(UPSTREAM), on_passed_over=warnings.append) == earlier
    assert len(warnings) == 1 and UPSTREAM in warnings[0] and "It cannot restore." in warnings[0]
    assert current_runtime(home) == earlier


def test_a_current_runsc_that_fails_its_trial_gives_way_to_the_next_source(home, on_path, mirror):
    on_path(program(DEBIAN_13))
    current_runtime(home)
    mirror.publish(archive({"runsc": program(UPSTREAM)}))
    assert install_runtime(home, silent, fails_on(DEBIAN_13)).version == UPSTREAM


def test_other_helper_programs_never_replace_those_that_checkpoints_need(home, on_path):
    (helpers := on_path(program(UPSTREAM)).with_name("gvisor-bin")).mkdir()
    (helpers / "gvisor_sentry").write_bytes(b"first")
    first = install_runtime(home, silent)
    (helpers / "gvisor_sentry").unlink()
    assert install_runtime(home, silent) == first, "the same runsc without its helpers is no upgrade"
    (helpers / "gvisor_sentry").write_bytes(b"other")
    assert install_runtime(home, silent).digest != first.digest
    assert (
        pinned_runtime(home, first.digest).path.parent / "gvisor-bin/gvisor_sentry"
    ).read_bytes() == b"first"


def test_a_flag_is_used_only_where_the_binary_offers_it(home, on_path):
    on_path(
        program(
            UPSTREAM, "  -platform string\n    systrap; see -gofer-network-namespace\n  -host-settings value"
        )
    )
    assert set(flags_for(current_runtime(home).flags)) - set(flags_for(())) == {"--host-settings=ignore"}
