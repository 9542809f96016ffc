"""Cuts applications short, by a kill or a full disk, and prints how each round left the user's folder.

It runs in a user namespace of its own, where it may mount small disks: `FOLDER LEAST_ROUNDS`.
It goes on until every step of an application has had its kill.
"""

import itertools
import json
import os
import random
import shutil
import signal
import subprocess
import sys
from pathlib import Path

from cellwall.store.changes.applications import recover
from cellwall.store.changes.log import FILE, FOLDER, GONE, LINK, Author, Change
from cellwall.store.home import Home
from cellwall.workspace.outbound.review import Review
from support.trees import tree

PAGE = 4096
WAYS = ("kill", "kill", "kill", "kill", "user", "state")


def review_of(top):
    return Review.of_project(Home(top / "state"), top / "user", 1 << 30, [])


def prepare(top, chance):
    """A data set, and one cell's pending rewrite of it."""
    names = ["set/a.csv", "set/b.csv", "set/train.log", "set/y=1/c.csv", "set/y=2/d.csv", "set/was_file"]
    for name in names:
        (path := top / "user" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(chance.randbytes(chance.randint(1, 3 * PAGE)))
    pending, changes = review_of(top).pending, {}

    def change(name, kind, start=b"", **fields):
        (contents := top / "state" / f"new-{len(changes)}").write_bytes(start + chance.randbytes(2 * PAGE))
        mode = 0o755 if kind == FOLDER else 0o644
        made = Change(kind, pending.users(name), "c", ("c",), mode, identity=len(changes) + 1, **fields)
        changes[name] = made, str(contents)

    for name in ("set/b.csv", "set/y=2/d.csv", "set/y=2"):
        change(name, GONE)
    for name in ("set/y=3", "set/was_file"):
        change(name, FOLDER)
    for name in ("set/a.csv", "set/y=1/c.csv", "set/y=3/e.csv", "set/was_file/f.csv"):
        change(name, FILE)
    change("set/train.log", FILE, (top / "user/set/train.log").read_bytes(), is_appended=True)
    change("set/latest", LINK, target="y=3")
    pending.take_in(changes, {"c": Author("owner", "", "", "sandbox", "")})
    pending.log.close()


def in_a_child(work, steps=None):
    """It is killed just before its file operation number `steps`. Gives whether that happened."""
    if not (child := os.fork()):
        counter = itertools.count()

        def watch(event, arguments):
            if event.startswith(("open", "os.", "shutil.")) and event != "os.kill" and next(counter) == steps:
                os.kill(os.getpid(), signal.SIGKILL)

        sys.addaudithook(watch)
        try:
            work()
        finally:
            os._exit(0)
    return os.waitpid(child, 0)[1] != 0


def play(top, seed):
    chance = random.Random(seed)
    for name in ("user", "state"):
        (top / name).mkdir()
        subprocess.run(["mount", "-t", "tmpfs", "-o", "size=1m", "none", top / name], check=True)
    prepare(top, chance)
    old, how = tree(top / "user/set"), WAYS[seed % len(WAYS)]
    if how != "kill":
        (top / how / "filler").write_bytes(
            bytes(shutil.disk_usage(top / how).free - chance.randint(0, 14 if how == "user" else 28) * PAGE)
        )
    step = seed // len(WAYS) * WAYS.count("kill") + seed % len(WAYS)  # So each step has a kill.
    was_killed = in_a_child(lambda: review_of(top).apply(), step if how == "kill" else None)
    if was_killed and chance.random() < 0.5:
        in_a_child(lambda: recover(Home(top / "state")), chance.randint(0, 40))
    recover(Home(top / "state"))
    found, beside = tree(top / "user/set"), set(os.listdir(top / "user")) - {"set", "filler"}
    if how != "kill":
        (top / how / "filler").unlink()
    review = review_of(top)
    review.apply()
    new, left = tree(top / "user/set"), review.listing()
    review.pending.log.close()
    is_whole = (
        not (left or beside)
        and "b.csv" not in new
        and "y=3/e.csv" in new
        and not any(".cellwall" in each for each in new)
    )
    for name in ("user", "state"):
        subprocess.run(["umount", "--lazy", top / name], check=True)
        (top / name).rmdir()
    outcome = "broken" if not is_whole else "old" if found == old else "new" if found == new else "mixed"
    return {"seed": seed, "how": how, "outcome": outcome, "was_killed": was_killed}


if __name__ == "__main__":
    played, is_past_the_end = [], False
    while len(played) < int(sys.argv[2]) or not is_past_the_end:
        played.append(last := play(Path(sys.argv[1]), len(played)))
        is_past_the_end |= last["how"] == "kill" and not last["was_killed"]
    print(json.dumps(played))
