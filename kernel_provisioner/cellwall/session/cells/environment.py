"""Offers the project's own environment before the first cell, and puts it in place once it is allowed."""

import asyncio
import os
import sys
from collections.abc import Awaitable, Callable, Coroutine, Iterable
from contextlib import suppress
from dataclasses import replace
from typing import Any, TypeVar

from cellwall.model import environments
from cellwall.model.errors import ErrorCode, SandboxError
from cellwall.model.grants import ENVIRONMENT, NETWORK, WRITE, Wish, is_within
from cellwall.model.in_force import PROJECTS_OWN
from cellwall.model.messages import ClientMessage, Headers
from cellwall.model.rules import Restrictions
from cellwall.model.tasks import beside
from cellwall.model.units import counted
from cellwall.sandbox import job
from cellwall.sandbox.starter import Starter
from cellwall.session.cells.display import CellDisplay
from cellwall.session.core import events
from cellwall.session.core.cell import Cell, Interrupted
from cellwall.session.core.session import Session
from cellwall.session.core.state import Phase
from cellwall.session.grants.asking import Asking
from cellwall.session.grants.grants import Grants
from cellwall.session.grants.request_wording import command
from cellwall.session.grants.waiting import Waiting
from cellwall.session.outside.packages import Packages
from cellwall.session.outside.variables import Variables
from cellwall.store.images import open_image
from cellwall.store.notebooks.projects import LatestEnvironment, MadeEnvironment, MadeEnvironments
from cellwall.workspace.claim import Claim
from cellwall.workspace.files import Workspace
from cellwall.workspace.rules.project import environment_files
from cellwall_guest.protocol.frames import Lane

_LOOK_EVERY = 0.1
_MOST_CHECKED = 200
Result = TypeVar("Result")
# Runs a request that no client sent, and gives its reply with its cell.
RunAside = Callable[[ClientMessage], Awaitable[tuple[dict[str, Any], Cell]]]


def _wish(file: str, words: Iterable[str] = ()) -> Wish:
    return Wish(ENVIRONMENT, environments.subject_of(file, words))


async def _unless_interrupted(cell: Cell | None, work: Coroutine[Any, Any, Result]) -> Result:
    async with beside(work) as task:
        while not (await asyncio.wait([task], timeout=_LOOK_EVERY))[0]:
            if cell is not None and (cell.request.interrupted or cell.must_stop.done()):
                raise Interrupted
        return task.result()


class ProjectEnvironment:
    def __init__(
        self,
        starter: Starter,
        claim: Claim,
        session: Session,
        workspace: Workspace,
        packages: Packages,
        grants: Grants,
        asking: Asking,
        waiting: Waiting,
        display: CellDisplay,
        variables: Variables,
    ) -> None:
        profile = starter.settings.profile
        self._starter = starter
        self._session = session
        self._workspace = workspace
        self._packages = packages
        self._grants = grants
        self._asking = asking
        self._waiting = waiting
        self._display = display
        self._variables = variables
        self._is_required = profile.python == PROJECTS_OWN
        may_be_used = self._is_required or (
            profile.python == sys.executable and not (workspace.rules.nothing or profile.root)
        )
        self._files = environment_files(workspace.folder, workspace.project) if may_be_used else []
        forbidden = Restrictions(starter.settings.policy.rules)
        self._files = [
            each for each in self._files if not forbidden.why_refused(ENVIRONMENT, _wish(each).subject)
        ]
        own = os.path.realpath(sys.prefix)
        if any(os.path.realpath(workspace.project / each) == own for each in self._files):
            self._files, self._is_required = [], False  # Jupyter itself runs in it.
        self._is_guessed_for = claim.is_kernel and profile.interpreter == sys.executable and not profile.root
        self._is_offered = claim.is_kernel and profile.ask
        self._made: MadeEnvironment | None = None  # If it is in use.
        self._is_settled = not (self._files or self._is_required)
        if self._is_required and not self._files:
            named = ", ".join(environments.FILES[:-1])
            message = (
                f"python: the project {workspace.project} has no environment of its own, in any of {named}."
            )
            raise SandboxError(ErrorCode.INVALID_ARGUMENT, message)

    @property
    def _record(self) -> MadeEnvironments:
        return MadeEnvironments(self._starter.home, str(self._workspace.project))

    def _granted(self) -> list[tuple[str, set[str]]]:
        return [
            environments.split(each.subject) for each in self._grants.in_force if each.kind == ENVIRONMENT
        ]

    def _allowed_file(self) -> str | None:
        granted = {file for file, _ in self._granted()} & {*self._files}
        chosen = [each for each in self._files if each in granted] or self._files * self._is_required
        for file in chosen[:1]:
            if self._is_required or not self._asking.is_denied(_wish(file)):
                return file
        return None

    def use_if_made(self) -> None:
        """At the start, so that the first interpreter is the right one."""
        if (file := self._allowed_file()) and (made := self._record.current(file)):
            self._use(file, made)
            self._is_settled = not self._is_unbuilt(made)
        elif self._is_guessed_for:
            LatestEnvironment(self._starter.home).note(None)

    def _is_unbuilt(self, made: MadeEnvironment) -> bool:
        """What a build wrote may have been discarded, or be another sandbox's alone."""
        is_whole = all(self._workspace.has_pending(each) or os.path.exists(each) for each in made.written)
        return bool(made.to_build) and (made.built is None or not is_whole)

    def _use(self, file: str, made: MadeEnvironment) -> None:
        self._made, self._packages.of_project = made, [] if self._is_unbuilt(made) else made.built or []
        self._workspace.use_environment(made.python, file)
        self._starter.use_python(made.python)
        self._variables.of_project = made.variables
        if self._is_guessed_for:
            LatestEnvironment(self._starter.home).note(made.python)

    async def settle(self, cell: Cell | None, run_aside: RunAside) -> None:
        """Before each cell's code, or with no cell at the start of a sandbox that no person is at."""
        if self._is_settled or (cell is not None and not cell.is_seen):
            return
        state = self._session.state
        if state.was_rewound and state.phase is not Phase.EMPTY:
            return  # It goes on with the interpreter that was restored, for as long as that lasts.
        self._grants.refresh()
        if self._allowed_file() is None and cell is not None and self._is_offered:
            await self._offer(cell)
        if (file := self._allowed_file()) is None:
            self._is_settled = True
            return
        with self._display.progress(cell) as say:
            if self._made is None:
                await self._switch(
                    file, self._record.current(file) or await self._make(cell, file, say), cell, say
                )
                self._packages.note_sealed(file, self._starter.python)
            assert self._made is not None
            self._is_settled = True  # A build that fails is told once, and its package is then missing.
            if self._is_unbuilt(self._made):
                await self._build(cell, file, self._made, run_aside, say)
            sealed = len(open_image(self._starter.home, self._starter.template.origin.image).packages)
            count = counted(sealed + len(self._packages.installed), "package")
            say(f"Using the project's own environment, from {file}: {count}.")

    async def _run(self, cell: Cell | None, file: str, say: job.Say, **more: object) -> Any:
        policy = self._starter.settings.policy
        told = {"project": str(self._workspace.project), "file": file, "rules": policy.rules, **more}
        work = job.run(
            self._starter.home, "services.environments.maker", told | {"quota": policy.storage_quota}, say
        )
        return await _unless_interrupted(cell, work)

    async def _offer(self, cell: Cell) -> None:
        """The first file that can be used. Nothing is withheld without it, so with nobody there cells run."""
        for file in self._files:
            if self._asking.why_not_asked(plain := _wish(file), has_failed=False) is not None:
                return
            try:
                found = await self._run(cell, file, job.say_nothing)
            except SandboxError as error:
                self._session.mailbox.tell(f"{error} To end this notice: {command('deny', plain)}")
                # A clone's own may come from another machine, and is then no cause to pass over its lock.
                if os.path.basename(file) != environments.VENV:
                    return
            else:
                if found is not None:
                    words = [*found["sources"], *[environments.HISTORY] * found["reads_history"]]
                    return await self._ask(cell, _wish(file, words), found["text"])

    async def _ask(self, cell: Cell, wish: Wish, details: str) -> None:
        self._asking.details[wish] = details
        if self._waiting.may_wait(cell, guest := await self._session.awake()):
            await self._waiting.wait_before(cell, guest, wish)
        if cell.request.interrupted:
            raise Interrupted
        if not self._asking.is_denied(wish):
            self._session.mailbox.wish(wish)

    async def _make(self, cell: Cell | None, file: str, say: job.Say) -> MadeEnvironment:
        say(f"Reading {file}")
        while True:
            words = {word for granted, each in self._granted() if granted == file for word in each}
            allowed = [each for each in (*words, *self._grants.destinations) if self._may_be_reached(each)]
            try:
                return self._record.keep(file, **await self._run(cell, file, say, allowed=allowed))
            except SandboxError as error:
                wish = _wish(file, [*words, *error.details.get("sources", ())])
                is_askable = "sources" in error.details and not self._grants.is_met(wish)
                if is_askable and cell is not None:
                    await self._ask(cell, wish, f"{error}.")
                if not (is_askable and self._grants.is_met(wish)):
                    raise self._failure(error, file, wish if is_askable else None) from None

    def _may_be_reached(self, word: str) -> bool:
        is_host = not word.startswith("conda:") and word != environments.HISTORY
        return not (is_host and self._grants.why_refused(Wish(NETWORK, word)))

    def _failure(self, error: SandboxError, file: str, lacking: Wish | None) -> SandboxError:
        advice = f". In the project's folder, run {command('allow', lacking)}." if lacking else ""
        if not self._is_required:
            refusal = command("deny", _wish(file))
            advice += (
                f"\nNo cell runs without the project's environment. To use Jupyter's instead, run {refusal}."
            )
        return SandboxError(error.code, f"{error}{advice}")

    async def _switch(self, file: str, made: MadeEnvironment, cell: Cell | None, say: job.Say) -> None:
        """No cell has run yet, so nothing is lost with the interpreter."""
        say("Sealing it")
        before = self._starter.python
        self._starter.use_python(made.python)
        try:
            await _unless_interrupted(cell, self._starter.ensure_template())
        except BaseException:
            self._starter.use_python(before)
            raise
        if self._session.state.sleep is not None:
            await self._session.awake()
        self._use(file, made)
        async with self._session.moving(events.Move.STOPPING):
            if self._session.guest is not None:
                ended = SandboxError(ErrorCode.SANDBOX_DIED, "The project's environment took its place.")
                await self._session.retire(events.Released(), ended, wait=False)

    async def _build(
        self, cell: Cell | None, file: str, made: MadeEnvironment, run_aside: RunAside, say: job.Say
    ) -> None:
        """In the kernel's own sandbox, which has the project's files. Other kernels are given the result."""
        if not self._workspace.shares_project:
            self._session.mailbox.tell("The project is not shared, so its own code is not installed.")
            return
        say("Installing the project's own code")
        code = f"get_ipython().run_line_magic('pip', {f'install {made.to_build}'!r})"
        content = {"code": code, "silent": False, "store_history": False, "allow_stdin": False}
        message = (
            cell.message
            if cell
            else ClientMessage(Lane.SHELL, [], Headers().new("execute_request"), {}, {}, [])
        )
        await self._session.awake()
        before = self._packages.installed
        building = self._workspace.building(is_untouched=not self._session.state.used)
        with self._packages.for_project(), building as is_for_all:
            reply, aside = await run_aside(replace(message, content=content))
        if reply["status"] != "ok":
            self._session.mailbox.wish(*aside.request.lacks)
            if aside.request.interrupted:
                self._is_settled = False
                raise Interrupted
            cause = aside.refusal or SandboxError(ErrorCode.PACKAGE_UNAVAILABLE, str(reply.get("evalue")))
            raise SandboxError(
                cause.code, f"{cause}\nThe rest of the project's environment is there for the next cell."
            )
        self._packages.of_project = [each.key for each in self._packages.installed if each not in before]
        # Nobody needs a build's by-products on their own disk, so nothing is asked about them.
        self._session.mailbox.wish(
            *(each for each in self._session.mailbox.take_wishes() if each.kind != WRITE)
        )
        written = (
            os.path.join(each.root or self._workspace.folder, each.path) for each in aside.files.artifacts
        )
        left = [each for each in written if is_within(each, str(self._workspace.project))]
        with suppress(OSError):
            if is_for_all:
                self._record.note_built(file, self._packages.of_project, left[:_MOST_CHECKED])
