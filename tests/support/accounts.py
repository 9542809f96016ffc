"""Unix users that exist only in the caller's mount namespace, on a machine with a shared store."""

import json
import os
import shutil
import subprocess
import tempfile
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from cellwall.backends.gvisor.runtime import current_runtime
from cellwall.store.home import Home
from support.isolation import require_isolation

USERS = {"ada": 61001, "bo": 61002, "cy": 61003}
ANALYSTS = 61000  # The group of the first two.


@dataclass
class Machine:
    top: Path
    office: Path

    @property
    def store(self):
        return self.top / "store"

    @property
    def variables(self):
        trust = {name: str(self.top / "authority.pem") for name in ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE")}
        return {
            "PATH": f"{self.office}/bin:/usr/bin:/bin",
            "LANG": "C.UTF-8",
            "CELLWALL_RUNSC": "debian",
            **trust,
        }

    def home(self, user):
        return self.top / "home" / user

    def run(self, user, *command, check=True, **variables):
        """As root for None."""
        home, uid = self.home(user or "root"), USERS.get(user, 0)
        done = subprocess.run(
            command,
            cwd=home,
            env=self.variables | {"HOME": str(home)} | variables,
            capture_output=True,
            text=True,
            **({"user": uid, "group": uid, "extra_groups": []} if uid else {}),
        )
        assert not check or done.returncode == 0, done.stdout + done.stderr[-1500:]
        return done

    def cell(self, user, code, **options):
        program = f"from cellwall import Sandbox\nwith Sandbox.create(**{options}) as s: done = s.run_code({code!r})"
        return self.run(user, "python", "-c", f"{program}\nprint(done.error or done.text)").stdout.strip()

    def set_policy(self, **policy):
        (self.top / "etc/jupyter/cellwall_config.json").write_text(json.dumps({"Policy": policy}))

    def fill(self, *flags):
        path = f"{current_runtime(Home.current()).path.parent}:{self.variables['PATH']}"
        return self.run(None, "cellwall", "setup", "--runsc=path", "--shared", self.store, *flags, PATH=path)

    def used_by(self, user):
        """Bytes and inodes."""
        found = [each.lstat() for each in self.home(user).rglob("*")]
        return sum(each.st_blocks for each in found) * 512, len(found)


@contextmanager
def machine(office, authority):
    require_isolation()
    with ExitStack() as cleanup:
        (top := Path(tempfile.mkdtemp(prefix="cw-"))).chmod(0o755)
        cleanup.callback(shutil.rmtree, top)
        (top / "authority.pem").write_text(authority)
        shutil.copytree("/etc", top / "etc", symlinks=True)
        (top / "etc/jupyter").mkdir(exist_ok=True)
        with (top / "etc/passwd").open("a") as users, (top / "etc/group").open("a") as groups:
            groups.write(f"analysts:x:{ANALYSTS}:ada,bo\n")
            for name, uid in USERS.items():
                users.write(f"{name}:x:{uid}:{uid}::{top}/home/{name}:/bin/sh\n")
                groups.write(f"{name}:x:{uid}:\n")
        for name, uid in (USERS | {"root": 0}).items():
            (top / "home" / name).mkdir(parents=True)
            os.chown(top / "home" / name, uid, uid)
        subprocess.run(["mount", "--bind", top / "etc", "/etc"], check=True)
        cleanup.callback(subprocess.run, ["umount", "--lazy", "/etc"], check=True)
        yield Machine(top, office)
