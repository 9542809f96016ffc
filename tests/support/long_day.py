"""Random moves of several kernels, forks and notebooks, checked after each against a model of what must exist.

Run as a program, in a mount namespace of its own: a folder, a Python, the seed, the number of rounds, and
"faults" or "calm". The store lies in a file system of its own, which the faults fill.
"""

import itertools
import json
import os
import random
import shutil
import signal
import subprocess
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

from cellwall import Sandbox, SandboxError
from cellwall.store.checkpoints.checkpoints import Checkpoints
from cellwall.store.home import Home
from cellwall.store.notebooks.artifacts import Artifacts
from cellwall.store.notebooks.register import NotebookRegister
from cellwall.store.running import live_runs
from support.kernels import Kernels, cellwall, wait_until

NAMES = ("best", "loaded")
WORK = json.dumps({"cells": [{"cell_type": "code"}]})


@dataclass(eq=False)
class Notebook:
    path: Path
    is_deleted: bool = False
    saved: dict = field(
        default_factory=dict
    )  # By name and fork, the values that it may hold; None for absent.
    sessions: dict = field(default_factory=dict)  # By sandbox, the value that must have been kept.
    written: set = field(default_factory=set)  # The values that must be among its artifacts.
    history: set = field(default_factory=set)  # Every value that its kernels had.


@dataclass(eq=False)
class Actor:
    """A notebook's kernel, or a fork of one. Its whole state is one number, in a variable and in a file."""

    sandbox: Sandbox
    notebook: Notebook
    kernel: object = None
    value: int | None = None
    is_asleep: bool = False
    was_offered: str | None = None

    def slot(self, name):
        return name, None if self.kernel else self.sandbox.sandbox_id


def at_once(action, actors):
    with ThreadPoolExecutor() as pool:
        list(pool.map(action, actors))


class Day:
    def __init__(self, root, python, seed, kernels):
        self.random, self.numbers = random.Random(seed), itertools.count(1)
        self.root, self.python, self.kernels, self.home = root, python, kernels, Home.current()
        self.notebooks, self.actors = [], []
        for name in ("one", "two"):
            (root / name).mkdir()
            self.new_notebook(root / name / "Untitled.ipynb")

    def new_notebook(self, path):
        path.write_text('{"cells": []}')
        self.notebooks.append(Notebook(path))
        # It is opened while it is blank, as in Jupyter.
        NotebookRegister(self.home).claim(str(path))
        path.write_text(WORK)

    def a_notebook(self):
        return self.random.choice([each for each in self.notebooks if not each.is_deleted])

    def an_actor(self):
        return self.random.choice(self.actors)

    def two_of_a_notebook(self):
        first = self.an_actor()
        return [
            first,
            *[each for each in self.actors if each.notebook is first.notebook and each is not first][:1],
        ]

    def stored(self):
        """Each checkpoint with its owner, and the value that its last cell set."""
        found = Checkpoints(self.home).visible()
        owners = NotebookRegister(self.home).locate(each.owner for each in found)
        return [(each, owners[each.owner], int(each.after_code.rpartition("# ")[2] or 0)) for each in found]

    def expect(self, actor):
        """Reads through the files API, so that the last cell stays the one that names the value."""
        assert actor.sandbox.files.read("/tmp/state.txt") == str(actor.value)
        actor.is_asleep = False

    def change(self, actor=None):
        actor, value = actor or self.an_actor(), next(self.numbers)
        # The first becomes an artifact, and a project's notebooks share it. The second is the sandbox's own.
        write = "[open(each, 'w').write(str(x)) for each in ('state.txt', '/tmp/state.txt')]"
        code = f"assert globals().get('x') == {actor.value}; x = {value}  # {value}\n{write}"
        actor.sandbox.run_code(code).raise_for_error()
        actor.value, actor.is_asleep = value, False
        actor.notebook.history.add(value)
        actor.notebook.written.add(value)

    def start(self):
        if len(self.actors) >= 4:
            return self.stop()
        notebook = self.a_notebook()
        kernel = self.kernels.start(
            folder=notebook.path.parent, notebook=notebook.path.name, python=self.python
        )
        actor = Actor(Sandbox.connect(kernel.id), notebook, kernel)
        self.actors.append(actor)
        if "%restore last-session" in kernel.ok("pass  # 0").shown:
            sessions = [
                each
                for each, owner, _ in self.stored()
                if self.is_of(owner, notebook) and each.name == "last-session"
            ]
            actor.was_offered = [each.sandbox for each in sessions if not each.by_fork or len(sessions) == 1][
                -1
            ]
        self.change(actor)

    def fork(self):
        if len(self.actors) >= 4:
            return self.stop()
        parent = self.an_actor()
        self.actors.append(Actor(parent.sandbox.fork()[0], parent.notebook, value=parent.value))
        parent.is_asleep = False
        self.change(self.actors[-1])

    def save(self, actors=None):
        actors, name = actors or [self.an_actor()], self.random.choice(NAMES)
        at_once(lambda actor: actor.sandbox.checkpoint(name), actors)
        for actor in actors:
            actor.is_asleep = False
            actor.notebook.saved[actor.slot(name)] = {
                each.value for each in actors if each.slot(name) == actor.slot(name)
            }

    def save_at_once(self):
        self.save(self.two_of_a_notebook())

    def restore(self):
        actor, name = self.an_actor(), self.random.choice(NAMES)
        saved = actor.notebook.saved
        if values := saved.get(actor.slot(name)) or saved.get((name, None)):
            before, (actor.value,) = actor.value, values
            actor.sandbox.restore(name)
            self.expect(actor)
            if self.random.random() < 0.3:
                actor.sandbox.restore("before-restore")
                actor.value = before
                self.expect(actor)

    def sleep(self, actor=None):
        actor = actor or self.an_actor()
        actor.sandbox.pause()
        actor.is_asleep = True

    def ended(self, actor):
        self.actors.remove(actor)
        if actor.is_asleep and actor.kernel:
            actor.notebook.sessions.pop(actor.was_offered, None)
            actor.notebook.sessions[actor.sandbox.sandbox_id] = actor.value

    def stop(self, actors=None):
        actors = actors or [self.an_actor()]
        at_once(lambda actor: actor.kernel.shut_down() if actor.kernel else actor.sandbox.kill(), actors)
        for actor in actors:
            self.ended(actor)

    def stop_sleepers_at_once(self):
        at_once(self.sleep, actors := self.two_of_a_notebook())
        self.stop(actors)

    def rename(self):
        notebook = self.a_notebook()
        folder = self.random.choice(sorted(self.root.iterdir()))
        if not (path := folder / f"{self.random.choice(['Untitled', 'a', 'b'])}.ipynb").exists():
            # Onto the name of a deleted one, as often as not.
            notebook.path = notebook.path.rename(path)

    def rename_folder(self):
        old = self.a_notebook().path.parent
        new = old.rename(self.root / f"folder-{next(self.numbers)}")
        for notebook in self.notebooks:
            if notebook.path.parent == old:
                notebook.path = new / notebook.path.name

    def save_file_anew(self):
        path = self.a_notebook().path
        Path(shutil.copy(path, path.with_suffix(".new"))).replace(path)

    def delete_notebook(self):
        notebook = self.a_notebook()
        if actors := [each for each in self.actors if each.notebook is notebook]:
            self.stop(actors)
        notebook.path.unlink()
        notebook.is_deleted = True
        self.new_notebook(notebook.path)

    def delete_checkpoints(self):
        """A few at a time, as a person who wants room would."""
        found = self.stored()
        doomed = self.random.sample(found, min(len(found), max(1, len(found) - 12)))
        if doomed:
            cellwall("checkpoints", "delete", *(each.id for each, _, _ in doomed))
        for each, _, value in doomed:
            (notebook,) = [notebook for notebook in self.notebooks if value in notebook.history]
            notebook.saved.pop((each.name, each.sandbox if each.by_fork else None), None)
            if each.name.startswith("last-session"):
                notebook.sessions.pop(each.sandbox, None)

    def clean_up(self):
        assert cellwall("gc").stderr == ""

    def kill(self):
        actor, name = self.an_actor(), self.random.choice(NAMES)
        ((folder, record),) = [
            each for each in live_runs(self.home).items() if each[1].id == actor.sandbox.sandbox_id
        ]
        with ThreadPoolExecutor() as pool:
            if not actor.is_asleep:
                pool.submit(actor.sandbox.checkpoint, name)
                saved = actor.notebook.saved
                saved[actor.slot(name)] = saved.get(actor.slot(name), {None}) | {actor.value}
                time.sleep(self.random.random() * 0.5)
            os.kill(record.pid, signal.SIGKILL)
        wait_until(lambda: not folder.exists())
        if actor.kernel:
            actor.kernel.shut_down(now=True)
        self.ended(actor)

    def fill_the_disk(self):
        def resize(blocks, inodes):
            subprocess.run(
                [
                    "mount",
                    "-o",
                    f"remount,size={blocks * 4}k,nr_inodes={inodes}",
                    "--options-mode=ignore",
                    self.home.path,
                ],
                check=True,
            )

        whole, actor = os.statvfs(self.home.path), self.an_actor()
        spare = self.random.choice([0, 0, 10, 5000])
        resize(whole.f_blocks - whole.f_bfree + spare, whole.f_files - whole.f_ffree + spare)
        try:
            move = self.random.choice([self.save, self.sleep, self.stop, None])
            if move is None:
                self.delete_checkpoints()
                self.clean_up()
            else:
                move(actor if move == self.sleep else [actor])
        except SandboxError as error:
            assert not error.state_lost, error
            # A sleeping kernel is woken for a save, and may have been before the save failed.
            actor.is_asleep = actor.sandbox.get_info().state == "hibernated"
        finally:
            self.check_checkpoints()
            resize(whole.f_blocks, whole.f_files)

    def is_of(self, owner, notebook):
        """A deleted notebook is listed under the path at which it was last seen."""
        return (
            owner.is_deleted
            if notebook.is_deleted
            else (owner.name, owner.is_deleted) == (str(notebook.path), False)
        )

    def check_checkpoints(self):
        found = self.stored()
        for notebook in self.notebooks:
            own = [(each, owner, value) for each, owner, value in found if value in notebook.history]
            assert all(self.is_of(owner, notebook) for _, owner, _ in own), (notebook, own)
            named = [
                ((each.name, each.sandbox if each.by_fork else None), value)
                for each, _, value in own
                if each.name in NAMES
            ]
            assert len(dict(named)) == len(named) and dict(named).keys() <= notebook.saved.keys(), (
                notebook,
                own,
            )
            for slot, values in notebook.saved.items():
                assert dict(named).get(slot) in values, (slot, notebook, own)
            notebook.saved = {slot: {value} for slot, value in named}
            sessions = {each.sandbox: value for each, _, value in own if each.name.startswith("last-session")}
            assert notebook.sessions.items() <= sessions.items(), (notebook, own)
        keys = [{owner.key for _, owner, value in found if value in each.history} for each in self.notebooks]
        assert all(len(each) <= 1 for each in keys) and sum(map(len, keys)) == len(set().union(*keys))

    def check_artifacts(self):
        store, register = Artifacts(self.home), NotebookRegister(self.home)
        for notebook in self.notebooks:
            if not notebook.is_deleted:
                versions = store.versions(register.key_at(str(notebook.path)))
                assert {
                    int((store.objects / each.sha256).read_text()) for each in versions
                } == notebook.written

    def play(self, rounds, with_faults):
        weights = {
            self.change: 6,
            self.start: 3,
            self.fork: 2,
            self.save: 4,
            self.save_at_once: 3,
            self.restore: 4,
        }
        weights |= {
            self.sleep: 3,
            self.stop: 1,
            self.stop_sleepers_at_once: 1,
            self.rename: 2,
            self.rename_folder: 2,
        }
        weights |= {
            self.save_file_anew: 1,
            self.delete_notebook: 1,
            self.delete_checkpoints: 2,
            self.clean_up: 2,
        }
        weights |= {self.kill: 3, self.fill_the_disk: 4} if with_faults else {}
        made, deck = Counter(), []
        for number in range(rounds):
            # Drawn from a shuffled deck, so that a short day has every kind of move.
            deck = deck or self.random.sample(list(weights), sum(weights.values()), counts=weights.values())
            move = deck.pop() if self.actors else self.start
            print(number, move.__name__, file=sys.stderr)
            move()
            made[move.__name__] += 1
            self.check_checkpoints()
            self.check_artifacts()
        while self.actors:
            self.change(self.actors[0])
            self.stop(self.actors[:1])
        for each, _, value in self.stored():
            with Sandbox.create(each.id, python=self.python, preload=[]) as sandbox:
                assert sandbox.run_code("x, int(open('/tmp/state.txt').read())").text == str((value, value))
        return made


def main(folder, python, seed, rounds, weather):
    home, root = Home.current(), Path(folder)
    home.path.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=4g,nr_inodes=100000", "none", home.path], check=True)
    cellwall("setup", "--python", python)
    with Kernels(root, {"preload": []}) as kernels:
        day = Day(root, python, int(seed), kernels)
        try:
            print(json.dumps(day.play(int(rounds), weather == "faults")))
        finally:
            for actor in day.actors:
                actor.sandbox.kill()


if __name__ == "__main__":
    main(*sys.argv[1:])
