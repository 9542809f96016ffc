"""The first process of a gVisor sandbox with an image. It runs on the sealed Python, not the image's."""

import json
import os
from dataclasses import replace

from cellwall_guest.agent import main as agent
from cellwall_guest.agent.gvisor.machine import Gvisor
from cellwall_guest.agent.image import identity
from cellwall_guest.agent.image.layer_file import LayerFile
from cellwall_guest.agent.image.packages import ImagePackageSets
from cellwall_guest.agent.image.view import ImageView
from cellwall_guest.agent.kernel_process import Interpreter
from cellwall_guest.agent.system import Handlers, Identity, Program, System
from cellwall_guest.agent.view import own_path
from cellwall_guest.protocol import calls, kit, paths, users

# In a folder that only the agent can write.
_VARIABLES = f"{os.path.dirname(paths.AUTHORITIES)}/variables.json"


def _leave_variables(env: dict[str, str]) -> None:
    with open(f"{own_path(os.path.dirname(_VARIABLES))}/{os.path.basename(_VARIABLES)}", "w") as file:
        json.dump(env, file)


class _Users:
    def __init__(self, told: kit.Kit) -> None:
        self._kit = told

    def enter(self) -> None:
        identity.become_root(self._kit.user)

    def settle(self) -> None:
        identity.act_as(self._kit.user, for_good=True)

    def _find(self, typed: str | None) -> users.User:
        return self._kit.user if typed is None else identity.find(typed)

    def act_as(self, typed: str | None) -> None:
        identity.act_as(users.ROOT, for_good=False)
        identity.act_as(self._find(typed), for_good=False)

    def program(self, typed: str | None) -> Program:
        user, own = self._find(typed), self._kit.user
        with open(_VARIABLES, "rb") as file:
            variables = {"HOME": user.home} | self._kit.env | json.load(file)
        if os.path.isdir(added := f"{paths.PACKAGES}/bin") and self._kit.site:
            variables["PATH"] = f"{added}:{variables['PATH']}"
        shells = ("/bin/bash", "/usr/bin/bash", "/usr/local/bin/bash", "/bin/sh")
        shell = next(([each] for each in shells if os.access(each, os.X_OK)), self._kit.shell or ["/bin/sh"])
        # Without another identity, a start needs no fork.
        is_root = (user.uid, user.gid, {*user.groups}) == (0, 0, {0})
        return Program(shell, variables, None if is_root else user, hears_cells=user.uid == own.uid)


class _ImageGvisor(Gvisor):
    def mount_disk(self, size: int) -> None:
        """The view has it already."""


def main(arguments: list[str]) -> None:
    """The first argument has what the profile adds to the kit, and the rest are preloaded."""
    platform, told, added = _ImageGvisor(), kit.read_kit(), json.loads(arguments[0])
    told = replace(told, env=told.env | added["env"])
    view, interpreter = ImageView(told, added["disk"]), None
    if told.interpreter:
        variables = {"HOME": told.user.home} | told.env
        variables["PATH"] = f"{paths.PACKAGES}/bin:{variables['PATH']}"
        if told.site is None:  # It is not the image's.
            variables.pop("PYTHONHOME", None)
            variables["PATH"] += f":{paths.PROGRAM}/bin"
        interpreter = Interpreter(told.interpreter, "image.kernel", arguments[1:], variables)
    people: Identity = _Users(told)
    scratch = view.upper_of("/tmp"), view.upper_of(told.user.home if told.user.home != "/" else paths.HOME)
    system = System(view, ImagePackageSets(view, told), people, interpreter, scratch, told.why_none)
    handlers: Handlers = {calls.ReadLayer: LayerFile().read, calls.SetVariables: _leave_variables}
    agent.serve(platform, replace(system, handlers=handlers))
