"""Gives a running sandbox those of the host's programs that a person has allowed."""

import os
import shutil

from cellwall.model import tools
from cellwall.model.errors import SandboxError
from cellwall.model.grants import TOOL, Wish, is_within
from cellwall.sandbox import job
from cellwall.sandbox.guest import Guest
from cellwall.session.core.session import Session
from cellwall.session.core.step_store import StepStore
from cellwall.session.grants.grants import Grants
from cellwall.session.grants.waiting import Waiting
from cellwall.session.outside.package_sets import PackageSets
from cellwall.store import packages
from cellwall.store.home import Home
from cellwall.store.images import key_of
from cellwall.workspace.files import Workspace
from cellwall.workspace.rules.project import is_too_wide
from cellwall_guest.protocol import calls, paths


class Tools:
    def __init__(
        self,
        home: Home,
        session: Session,
        sets: PackageSets,
        grants: Grants,
        waiting: Waiting,
        steps: StepStore,
        workspace: Workspace,
    ) -> None:
        self._home = home
        self._mailbox = session.mailbox
        self._sets = sets
        self._grants = grants
        self._waiting = waiting
        self._steps = steps
        self._workspace = workspace
        self._failed: set[str] = set()

    def path_of(self, name: str) -> str | None:
        """A program of the project's is shared as a file, under the project's rules."""
        path = shutil.which(name, path=os.pathsep.join(tools.searched_folders())) if "/" not in name else None
        project = str(self._workspace.project)
        is_projects = path and not is_too_wide(project) and is_within(os.path.realpath(path), project)
        return None if is_projects else path

    async def show_granted(self, guest: Guest) -> None:
        names = {each.subject for each in self._grants.in_force if each.kind == TOOL} - self._failed
        if not names or guest.launch.origin.root or not guest.agent.offers(calls.MountSets.name):
            return
        for name in sorted(names):
            try:
                await self._show(guest, name)
            except (SandboxError, OSError) as error:
                self._failed.add(name)
                self._mailbox.tell(f"The tool {name} could not be added: {error}")

    async def _show(self, guest: Guest, name: str) -> None:
        if any(each.name == f"{packages.TOOL}:{name}" for each in self._sets.shown):
            return
        if (path := self.path_of(name)) is None:
            raise FileNotFoundError("it is not on Jupyter's PATH.")
        status, image = os.stat(path), guest.launch.origin.image
        key = key_of(packages.TOOL, path, status.st_ino, status.st_ctime_ns, image)
        if packages.open_package(self._home, key) is None:
            await job.run(
                self._home,
                "services.tools",
                {"path": path, "name": name, "key": key, "image": image},
                job.say_nothing,
            )
        await self._sets.add(guest, self._sets.opened([key]), [])

    async def ask_for(self, guest: Guest, name: str) -> str | None:
        """For its stand-in. Gives what to run."""
        if not tools.is_offered(name) or self.path_of(name) is None:
            return None
        if not (await self._waiting.wanted(Wish(TOOL, name)) and self._steps.may_reach_outside("a new tool")):
            return None
        await self.show_granted(guest)
        return None if name in self._failed else f"{paths.PACKAGES}/bin/{name}"
