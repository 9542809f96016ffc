"""Finding, copying, trying and pinning runsc."""

import hashlib
import json
import os
import subprocess
import sys
from datetime import date

import pytest

from cellwall.backends.gvisor import runtime
from cellwall.backends.gvisor.flags import flags_for
from cellwall.backends.gvisor.runtime import current_runtime, pinned_runtime, release_date, upgrade_advice
from cellwall.model.errors import ErrorCode, ProgramUnavailable, SandboxError
from cellwall.model.progress import silent
from support.stand_in_runsc import (
    DEBIAN_12,
    DEBIAN_13,
    UPSTREAM,
    archive,
    install_runtime,
    program,
    refusal,
)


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
    assert UPSTREAM in warnings[-1] and "It cannot restore." in warnings[-1]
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
            UPSTREAM,
            "  -platform string\n    systrap; see -gofer-network-namespace\n  -host-settings value\n  -restore-spec-validation value",
        )
    )
    assert set(flags_for(current_runtime(home).flags)) - set(flags_for(())) == {
        "--host-settings=ignore",
        "--restore-spec-validation=ignore",
    }
