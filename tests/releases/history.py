"""The released commits, and wheels built from them.

To add a release, put its full commit id in `RELEASES`, and a row in docs/compatibility.md. If it stores a new
kind of thing, store one in store_projects.py and open it in test_upgrade.py. The marker `releases` keeps a
test to the releases that it names.
"""

import os
import subprocess
import sys
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).parents[2]
# Oldest first. A line is never removed.
RELEASES = [
    "62071250fcca243f21605c276b884f6fbd2d56a8",
    "3da8e28f66dcdca8712e88ad788ac3ea4c55b3ba",
]
EXPLAINED = [
    # Each break must have its upgrade step in CHANGELOG.md.
    "no longer true: profile.scripts defaults to 'frame'",
    "no longer true: in the SDK, scripts defaults to 'frame'",
    # Only a new argument, `background=True` or `action=stat`, brings the other type.
    "no longer true: sandbox.commands.run returns CommandResult",
    "no longer true: async sandbox.commands.run returns CommandResult",
    "no longer true: GET cellwall/v1/sandboxes/{sandbox}/files/{path} 200 application/json is array",
    # No sandbox has to move for a rename, so a program that waits for one finds it done.
    *(
        f"no longer true: {route}.move may be 'renaming'"
        for route in (
            "GET cellwall/v1/sandboxes 200 application/json[]",
            "POST cellwall/v1/sandboxes 201 application/json",
            "GET cellwall/v1/sandboxes/{sandbox} 200 application/json",
            "PATCH cellwall/v1/sandboxes/{sandbox} 200 application/json",
            "POST cellwall/v1/sandboxes/{sandbox}/fork 201 application/json",
            "POST cellwall/v1/sandboxes/{sandbox}/hibernate 200 application/json",
        )
    ),
]


def uv(*arguments):
    done = subprocess.run([sys.executable, "-m", "uv", *arguments], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def extract(commit, folder, repository=CHECKOUT):
    """Without the commit the test is skipped, except in CI, where a skip would go unnoticed."""
    try:
        archive = subprocess.run(
            ["git", "-C", repository, "archive", commit], capture_output=True, check=True
        )
    except (OSError, subprocess.CalledProcessError) as error:
        cause = getattr(error, "stderr", b"").decode().strip() or error
        give_up = pytest.fail if os.environ.get("CI", "").lower() in ("true", "1") else pytest.skip
        give_up(
            f"The released commit {commit[:7]} is not in this copy's history ({cause}). "
            "Use a full clone, or run `git fetch --unshallow`."
        )
    folder.mkdir()
    subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
    return folder


def build_wheel(source, folder):
    uv("build", "--wheel", "--python", sys.executable, "--out-dir", folder, source)
    (wheel,) = folder.glob("*.whl")
    return wheel
