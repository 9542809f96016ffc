"""Starts sandboxes for one supervisor: from the template, or from a checkpoint."""

import asyncio
import json
import os
import sys
from collections.abc import AsyncIterator, Callable, Collection
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from cellwall.backends.children import output_of
from cellwall.backends.choice import backend_for
from cellwall.backends.protocol import Backend, ClusterError, Eager, Launch
from cellwall.model.errors import ErrorCode, SandboxError
from cellwall.model.in_force import IMAGES_OWN, NO_PYTHON
from cellwall.model.progress import log
from cellwall.model.settings import Settings
from cellwall.sandbox.guest import Guest, GuestListener
from cellwall.sandbox.guest_json import printable
from cellwall.sandbox.image_choice import ImageChoice
from cellwall.sandbox.origins import allowance_of, origin_of, time_zone
from cellwall.sandbox.placeholders import placeholders
from cellwall.sandbox.stand_ins import stand_ins
from cellwall.store import shared
from cellwall.store.disk import try_lock
from cellwall.store.home import Home
from cellwall.store.images import current_image, environment_record, key_of, open_image
from cellwall.store.notebooks.projects import LatestEnvironment
from cellwall.store.running import RunFolder, take_slot
from cellwall.store.templates import (
    ROOTS_DISK,
    Origin,
    Template,
    find_template,
    open_template,
    template_folder,
)
from cellwall.workspace.agent import AgentError
from cellwall.workspace.inbound.file_system import Source
from cellwall_guest.protocol import calls, paths
from cellwall_guest.protocol.frames import Lane

REFRESH = "cellwall_refresh_request"
_LEAST_MESSAGE_LIMIT = 16 << 20
_RESTORE_PATIENCE = 600


async def answer_of(module: str, argument: str, given: Any = None) -> dict[str, Any]:
    """Run one of Cellwall's own modules, which answers in JSON."""
    command = [sys.executable, "-P", "-m", module, argument]
    status, output = await output_of(command, given=json.dumps(given).encode())
    if status != 0:
        raise SandboxError(
            ErrorCode.BACKEND_UNAVAILABLE, f"{module} failed with status {status}; see Jupyter's log."
        )
    answer: dict[str, Any] = json.loads(output)
    if "error" in answer:
        raise SandboxError.from_json(answer["error"])
    return answer


@dataclass(frozen=True)
class Arriving:
    """A snapshot whose largest file may still be on its way."""

    folder: Path
    whole: "asyncio.Future[Path]"  # Done once all of it is there and verified. Raises SandboxError.

    async def wait(self) -> None:
        await asyncio.shield(self.whole)


async def _greet_restored(guest: Guest) -> None:
    await guest.link.greet(_RESTORE_PATIENCE)
    if guest.files is not None:
        guest.files.files.arrive()


class Starter:
    def __init__(self, home: Home, settings: Settings, run: RunFolder) -> None:
        self.home = home
        self.settings = settings
        self.run = run
        self.source = Source()
        self.package_sets = run.path / paths.PACKAGE_SETS
        self.package_sets.mkdir(mode=0o755, exist_ok=True)
        self.backend = self._new_backend()
        self.say: Callable[[str], None] = log  # Is told how a pull or a build goes.
        self._images = ImageChoice(home, settings.kit)
        # Edits to source in this folder need no new image. Until the claim names it, any folder may be it.
        self.live_folder: str | None = "/"
        self._is_outgrown = False
        self._templates_python = ""
        self.built_template = False
        self._template: Template | None = None
        self._slot: int | None = None
        profile = settings.profile
        self._mounts = profile.mounts | ({paths.WHEELHOUSE: profile.wheelhouse} if profile.wheelhouse else {})

    def _new_backend(self) -> Backend:
        return backend_for(self.settings, self.home, self.source, may_fork=True)

    @property
    def guest_limits(self) -> dict[str, int]:
        return {key: getattr(self.settings.limits, key) for key in ("disk", "processes", "open_files")}

    @property
    def _message_limit(self) -> int:
        return max(self.settings.limits.output_limit, _LEAST_MESSAGE_LIMIT)

    def preload_nothing(self) -> None:
        self.settings = replace(self.settings, profile=replace(self.settings.profile, preload=[]))

    @property
    def python(self) -> str:
        return self.settings.profile.interpreter

    def use_python(self, python: str) -> None:
        """For the sandboxes that are started from now on."""
        self.settings = replace(self.settings, profile=replace(self.settings.profile, python=python))

    def guess_python(self) -> None:
        """Before the project is known. A wrong guess costs only another start."""
        is_open = self.python == sys.executable and not self.settings.profile.root
        python = LatestEnvironment(self.home).python() if is_open else None
        if python and current_image(self.home, python, self.settings.profile.tools, self.live_folder):
            self.use_python(python)

    def take_root_of(self, origin: Origin) -> None:
        """For a sandbox that starts from a checkpoint. Its later interpreters have that one's root."""
        with suppress(OSError, ValueError):
            if origin.root and (oci := open_image(self.home, origin.image).oci):
                profile = self.settings.profile
                self._images = ImageChoice(self.home, origin.image)
                if not profile.root:
                    python = NO_PYTHON if oci.python == NO_PYTHON else IMAGES_OWN
                    profile = replace(profile, image=oci.digest, user=oci.user, python=python, tools=[])
                self.settings = replace(self.settings, profile=profile)

    def note_new_limits(self) -> None:
        """A grant has changed them. A sandbox that was started before has the old limits."""
        old, self.backend = self.backend, self._new_backend()
        machine, disk = self._template.origin.machine if self._template else {}, self.settings.limits.disk
        self._is_outgrown |= old.machine != self.backend.machine or machine.get(ROOTS_DISK, disk) != disk

    @property
    def template(self) -> Template:
        assert self._template is not None
        return self._template

    def template_of(self, origin: Origin) -> Template | None:
        """The one that is now stored for this origin. A restored guest's may be gone."""
        is_own = self._template is not None and self._template.origin == origin
        return open_template(self.template.folder if is_own else template_folder(self.home, origin))

    def take_slot(self) -> None:
        if self._slot is None:
            self._slot = take_slot(self.home, self.settings.policy.max_sandboxes)

    def give_slot_back(self) -> None:
        if self._slot is not None:
            os.close(self._slot)
            self._slot = None

    def new_inputs_path(self) -> Path:
        return self.run.path / f"inputs-{os.urandom(4).hex()}"

    @asynccontextmanager
    async def store_held(self) -> AsyncIterator[None]:
        """Keeps clean-up away between finding something and pinning it."""
        while (lock := try_lock(self.home.common.locks / "store", shared=True)) is None:
            await asyncio.sleep(0.05)
        try:
            yield
        finally:
            os.close(lock)

    def _current_origin(self) -> Origin | None:
        """None if the environment has changed since it was sealed, or the root since it was stored."""
        shared.follow(self.home, self.settings.policy.shared_store)
        runtime, image = self.backend.runtime(), self._images.current(self.settings, self.live_folder)
        return origin_of(self.settings, self.backend, runtime, image) if image else None

    def has_gone_bad(self, booting: "asyncio.Task[Guest | None]") -> bool:
        """Whether a spare's start failed, its sandbox died or its environment changed while it waited."""
        if booting.done() and (
            booting.exception() or ((guest := booting.result()) and guest.exited.is_set())
        ):
            return True
        if self._template is None:
            return False
        self._images.choose_again()
        if is_current := self._template.origin == self._current_origin():
            self._images.chosen = self._template.origin.image if self._template.origin.root else None
        return not is_current

    async def abandon(self, booting: "asyncio.Task[Guest | None]") -> None:
        booting.cancel()
        with suppress(asyncio.CancelledError, SandboxError):
            if (guest := await booting) is not None:
                await guest.destroy()
        self._template = None

    async def _find_template(self, suspect: Template | None = None) -> Template:
        async with self.store_held():
            origin, settings = self._current_origin(), self.settings
            if settings.profile.root:
                # A root is chosen once, so that a later interpreter has the same.
                kit = (
                    origin.image if origin else await self._images.make(settings, lambda line: self.say(line))
                )
                self._images.chosen = kit
                origin, settings = self._current_origin(), replace(settings, kit=kit)
            template = find_template(self.home, origin) if origin and suspect is None else None
            if template is None:
                told = settings.to_json() | {"suspect": suspect and suspect.identity}
                answer = await answer_of("cellwall.sandbox.prepare", str(self.home.path), told)
                template = open_template(Path(answer["template"]))
                self.built_template = True
            assert template is not None
            if not settings.profile.root:
                os.utime(environment_record(self.home, settings.profile.interpreter, settings.profile.tools))
            self.run.pin(template.folder.name, template.origin.image, template.origin.runtime)
        return template

    async def ensure_template(self) -> None:
        python = self.python
        is_outgrown = self._is_outgrown or self._templates_python != python
        if self._template is None or is_outgrown or not self._template.folder.exists():
            self._template, self._is_outgrown, self._templates_python = (
                await self._find_template(),
                False,
                python,
            )

    async def fresh(self, inputs: Path) -> Guest:
        """A new interpreter. All of a supervisor's come from one image, whatever was installed since."""
        await self.ensure_template()
        try:
            return await self.clone(self.template, inputs)
        except SandboxError as error:
            is_damaged = error.code in (ErrorCode.BACKEND_UNAVAILABLE, ErrorCode.CHECKPOINT_CORRUPT)
            is_suspect = is_damaged and not self.built_template
            # A cluster's processors can change beneath its template.
            is_outgrown = error.code == ErrorCode.CHECKPOINT_INCOMPATIBLE
            if isinstance(error, ClusterError) or not (is_suspect or is_outgrown):
                raise
        # Building it again mends a damaged template, and otherwise fails with the real cause.
        self._template = await self._find_template(suspect=self.template)
        return await self.clone(self.template, inputs)

    async def clone(self, template: Template, inputs: Path) -> Guest:
        profile = self.settings.profile
        async with self._starting(template.origin, template.folder, inputs, ()) as guest:
            await guest.link.greet()
            await guest.link.call(calls.Furnish(self.settings.limits.disk, profile.wheelhouse is not None))
            await self._configure(guest)
            env = await placeholders(self.home, profile.secrets) | profile.env
            if template.origin.root:
                await guest.link.call(calls.SetVariables(env))
            fresh = {
                "env": env if template.origin.root else time_zone() | env,
                "processes": self.settings.limits.processes,
                "open_files": self.settings.limits.open_files,
            }
            reply = await guest.ask(
                Lane.CONTROL, REFRESH, {"fresh": fresh, "memory": self.settings.limits.memory}
            )
            if reply.get("status") != "ok":
                raise AgentError(printable(reply.get("evalue")))
        return guest

    async def restored(
        self,
        origin: Origin,
        snapshot: Path | Arriving,
        inputs: Path,
        old_mounts: Collection[str],
        listener: GuestListener | None,
        pool: str | None = None,
        files: Path | None = None,
    ) -> Guest:
        """`pool` names the pool of pages that the snapshot came from. `files` is its checkpoint's."""
        async with self._starting(origin, snapshot, inputs, old_mounts, pool, files) as guest:
            # Output that waited in the snapshot follows the greeting at once.
            if listener is not None:
                guest.attach(listener)
            await _greet_restored(guest)
            await self._configure(guest)
        return guest

    async def bring_back(self, guest: Guest, snapshot: Arriving, pool: str, files: Path) -> None:
        """Give a guest that has left for a nap a sandbox again."""
        await snapshot.wait()
        old = guest.launch
        launch = self._launch(old.origin, snapshot.folder, old.inputs, old.mounts, pool, files)
        guest.come_back(self.backend, launch)
        await guest.arrive()
        await _greet_restored(guest)
        guest.note_return()

    @asynccontextmanager
    async def _starting(
        self,
        origin: Origin,
        snapshot: Path | Arriving,
        inputs: Path,
        old_mounts: Collection[str],
        pool: str | None = None,
        files: Path | None = None,
    ) -> AsyncIterator[Guest]:
        path, arriving = (snapshot, None) if isinstance(snapshot, Path) else (snapshot.folder, snapshot)
        launch = self._launch(origin, path, inputs, old_mounts, pool, files)
        if arriving and not isinstance(self.backend, Eager):
            await arriving.wait()
        is_ahead = arriving is not None and not arriving.whole.done()
        guest = Guest(self.backend, launch, self._message_limit, ahead=is_ahead)
        try:
            if arriving:
                await arriving.wait()
            await guest.arrive()
            yield guest
        except BaseException as error:
            await guest.destroy()
            if isinstance(error, AgentError | TimeoutError):
                why = str(error) or "it did not answer"
                raise SandboxError(
                    ErrorCode.INVALID_ARGUMENT, f"The sandbox could not be set up: {why}."
                ) from None
            raise

    def _launch(
        self,
        origin: Origin,
        snapshot: Path,
        inputs: Path,
        old_mounts: Collection[str],
        pool: str | None,
        files: Path | None,
    ) -> Launch:
        # A mount that the profile no longer has comes back empty: a checkpoint never widens access.
        mounts: dict[str, str | None] = dict.fromkeys(old_mounts)
        for place, folder in self._mounts.items():
            if not os.path.isdir(folder):
                raise SandboxError(
                    ErrorCode.FILE_NOT_FOUND, f"{folder}, which is mounted at {place}, is gone."
                )
            mounts[key_of(place)] = folder
        mounts[paths.PACKAGE_SETS] = str(self.package_sets)
        # A cluster's node would be sent each stand-in, and a server's callers are not to learn its programs.
        profile, is_own = self.settings.profile, self.home == self.home.common
        is_offered = profile.ask and profile.backend != "ray" and is_own and not origin.root
        mounts[paths.STAND_INS] = stand_ins(self.home) if is_offered else None
        allowance, disk = allowance_of(self.settings), self.settings.limits.disk
        launch = Launch(origin, snapshot, self.run.path, inputs, mounts, allowance, disk, files=files)
        if pool is None:
            return launch
        template = self.template_of(origin)
        return replace(launch, pool=pool, template=template.folder if template else None)

    async def _configure(self, guest: Guest) -> None:
        mounts = {place: key_of(place) for place in self._mounts}
        await guest.link.call(calls.Configure(self._message_limit, mounts))
