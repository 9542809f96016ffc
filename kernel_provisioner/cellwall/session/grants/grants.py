"""The grants in force for one kernel: its own, and those remembered for its project.

They belong to the host. A checkpoint holds none, so no restore brings back one that was withdrawn.
"""

from dataclasses import asdict
from pathlib import Path
from typing import Any

from cellwall.model import destinations, environments, requirements, variables
from cellwall.model.errors import ErrorCode, SandboxError
from cellwall.model.events import EventFeed
from cellwall.model.grants import (
    ENVIRONMENT,
    KERNEL,
    LIMIT,
    NETWORK,
    PACKAGE,
    PROJECT,
    READ,
    TRUST,
    VARIABLE,
    WRITE,
    Grant,
    Wish,
)
from cellwall.model.in_force import PROJECTS_OWN
from cellwall.model.settings import Settings
from cellwall.session.core.session import Session
from cellwall.session.grants.limit_grants import LimitGrants
from cellwall.store.home import Home
from cellwall.store.ledger import Ledger
from cellwall.store.notebooks.projects import Denials, RememberedGrants
from cellwall.workspace.files import Workspace
from cellwall.workspace.rules import wishes


class Grants:
    def __init__(
        self,
        home: Home,
        settings: Settings,
        session: Session,
        workspace: Workspace,
        ledger: Ledger,
        limits: LimitGrants,
        feed: EventFeed,
    ) -> None:
        self.in_force: list[Grant] = []
        self.denied: list[Wish] = []  # For the project.
        self._implied: list[str] = []
        self._home = home
        self._settings = settings
        self._session = session
        self._workspace = workspace
        self._ledger = ledger
        self._limits = limits
        self._feed = feed
        self._open_records()
        self._own_as_applied: Any = None
        self._announced: dict[str, Grant] = {}
        self._take_stock()

    def _open_records(self) -> None:
        project, folder = str(self._workspace.project), str(self._workspace.folder)
        self._remembered, self._denials = RememberedGrants(self._home, project), Denials(self._home, project)
        # The notebook's folder may have been a project of its own.
        inner = [] if folder == project else [RememberedGrants(self._home, folder)]
        self._records = [self._remembered, *inner]

    @property
    def _own(self) -> list[Grant]:
        return [Grant(**each) for each in self._ledger.grants.get("own", ())]

    def _keep_own(self, grants: list[Grant]) -> None:
        self._ledger.grants["own"] = [asdict(each) for each in grants]
        self._ledger.store()

    def new_request_id(self) -> str:
        """The count goes on across restarts, so an id in an old output never names a new request."""
        count = self._ledger.grants["asked"] = self._ledger.grants.get("asked", 0) + 1
        self._ledger.store()
        return f"r{count}"

    def _take_stock(self) -> None:
        workspace = self._workspace
        self._own_as_applied = self._ledger.grants.get("own")
        # A sandbox that was set to share nothing gets nothing from outside through another kernel's "always".
        remembered = [
            each
            for record in self._records
            for each in record.all()
            if each.kind == LIMIT or not workspace.rules.nothing
        ]
        denied = [each.wish for each in self._denials.all()]
        listed = [*remembered, *(each for each in self._own if each.wish not in denied)]
        allowed = [each for each in listed if not self.why_refused(each.wish)]
        if (allowed, denied, implied := self._implied_by(allowed, denied)) != (
            self.in_force,
            self.denied,
            self._implied,
        ):
            self.in_force, self.denied, self._implied = allowed, denied, implied
            workspace.allow([*allowed, *(Grant(READ, each, KERNEL) for each in implied)], denied)
            self._limits.apply(each.subject for each in allowed if each.kind == LIMIT)
            for follow in self._session.routine.on_new_grants:
                follow()

    def _implied_by(self, allowed: list[Grant], denied: list[Wish]) -> list[str]:
        """The project's own environment has its code installed as editable, so that must be read."""
        profile, project = self._settings.profile, self._workspace.project
        words = [environments.split(each.subject)[1] for each in allowed if each.kind == ENVIRONMENT]
        paths = [project] if words or (profile.python == PROJECTS_OWN and profile.share == "folder") else []
        paths += [project / environments.HISTORY] * any(environments.HISTORY in each for each in words)
        reads = (Wish(READ, str(each)) for each in paths)
        return [each.subject for each in reads if each not in denied and not self.why_refused(each)]

    @property
    def destinations(self) -> list[str]:
        """All that are open: the profile's, and those that were granted."""
        granted = (each.subject for each in self.in_force if each.kind == NETWORK)
        return list(dict.fromkeys([*self._settings.profile.network, *granted]))

    def allowing(self, requirement: str, *, remembered: bool = False) -> str | None:
        """The requirement that lets this one be fetched."""
        grants = (
            each
            for each in self.in_force
            if each.kind == PACKAGE and (each.scope == PROJECT or not remembered)
        )
        allowed = [word for each in grants for word in each.subject.split()]
        allowed += () if remembered else self._settings.profile.packages
        return requirement if requirements.ANY in allowed else requirements.covering(requirement, allowed)

    def refresh(self) -> None:
        """Cheap enough for every cell. Another process may have changed what is remembered."""
        if has_moved := self._remembered.project != str(self._workspace.project):
            self._open_records()
        own = self._ledger.grants.get("own")
        have_changed = [each.has_changed() for each in (*self._records, self._denials)]
        if any(have_changed) or has_moved or own is not self._own_as_applied:
            self._take_stock()
        if self.in_force or self._announced:
            self._announce()
        self._limits.adjust(self._session.guest)

    def _announce(self) -> None:
        before, self._announced = self._announced, {each.id: each for each in self.in_force}
        for event, these, but in (("revoked", before, self._announced), ("granted", self._announced, before)):
            for grant in (grant for key, grant in these.items() if key not in but):
                self._feed.emit(event, grant=self.describe(grant))

    def describe(self, grant: Grant) -> dict[str, Any]:
        return grant.to_json(self._limits.caveat(grant.subject) if grant.kind == LIMIT else None)

    def is_met(self, wish: Wish) -> bool:
        if wish.kind == NETWORK:
            return destinations.covers(self.destinations, wish.subject)
        if wish.kind == PACKAGE:
            return all(map(self.allowing, wish.subject.split()))
        if wish.kind == LIMIT:
            return self._limits.is_met(wish.subject)
        if wish.kind == READ and wish.subject == str(self._workspace.project) and not wish.is_active:
            return self._workspace.shares_project
        if wish.kind == READ and not wish.is_active:
            return (
                self._workspace.is_shared(Path(wish.subject, "any"))
                or any(each.wish == wish for each in self.in_force)
                or wish.subject in self._implied
            )
        if wish.kind == VARIABLE:
            usable = (each.wish for each in self.in_force if each.kind == VARIABLE)
            return any(each.answers(wish) and not variables.needs_host(each.subject) for each in usable)
        return any(part.covers(wish) for each in self.in_force for part in each.wish.parts)

    def deny(self, wish: Wish) -> None:
        """For the project, until a person allows it."""
        self._denials.add(wish)
        self.refresh()

    def why_refused(self, wish: Wish) -> str | None:
        return wishes.why_refused(wish, self._workspace.project, self._settings.policy)

    def check(self, wish: Wish) -> None:
        wishes.check(wish, self._workspace.project, self._settings.policy)

    async def give(self, wish: Wish, remember: bool) -> Grant:
        """Only for a person, or the program that owns the sandbox."""
        self.check(wish)
        self._denials.drop(wish.answers)
        self.refresh()
        others = [each for each in self._own if each.wish != wish]
        if remember:
            grant = self._remembered.add(wish)
        else:
            grant = next(
                (each for each in self._own if each.wish == wish),
                Grant(wish.kind, wish.subject, KERNEL, wish.is_active),
            )
        # It may be remembered for other kernels, and yet not reach one that shares nothing.
        is_own = not remember or (wish.kind != LIMIT and self._workspace.rules.nothing)
        self._keep_own([*others, grant] if is_own else others)
        self.refresh()
        if wish.kind in (WRITE, TRUST) or wish.subject.startswith("artifact_limit="):
            self._session.announce(await self._workspace.apply_granted())
        return grant

    def withdraw(self, grant_id: object) -> Grant:
        self.refresh()
        if (grant := next((each for each in self.in_force if each.id == grant_id), None)) is None:
            raise SandboxError(ErrorCode.INVALID_ARGUMENT, f"No grant in force has the id {grant_id!r}.")
        for record in self._records if grant.scope == PROJECT else ():
            record.remove(grant.id)
        self._keep_own([each for each in self._own if each.id != grant.id])
        self.refresh()
        return grant
