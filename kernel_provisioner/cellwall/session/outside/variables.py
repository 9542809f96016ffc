"""Gives the guest those of Jupyter's variables that are granted."""

import os
from collections.abc import Collection
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from cellwall.model import variables
from cellwall.model.grants import NETWORK, VARIABLE, Wish, is_within
from cellwall.model.secrets import Secret, is_source, placeholder_for
from cellwall.model.settings import Settings
from cellwall.sandbox.guest import Guest
from cellwall.session.grants.grants import Grants
from cellwall.session.grants.waiting import Waiting
from cellwall.session.outside.network import Network
from cellwall.workspace.files import Workspace
from cellwall.workspace.rules.project import model_cache
from cellwall_guest.protocol import calls, outside
from cellwall_guest.protocol.frames import Lane

_PATH = "PYTHONPATH"
_HUB_CACHES = ("HF_HOME", "HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE", "TRANSFORMERS_CACHE")


class Variables:
    def __init__(
        self,
        settings: Settings,
        grants: Grants,
        waiting: Waiting,
        network: Network,
        workspace: Workspace,
        *,
        is_remote: bool,
    ) -> None:
        self.of_project: dict[str, str] = {}  # Those that its own environment sets.
        self._is_remote = is_remote
        self._profile = settings.profile
        self._grants = grants
        self._waiting = waiting
        self._network = network
        self._workspace = workspace
        self._told: dict[str, Any] | None = None  # What the guest has; None if that is not known.
        self.follow_grants()

    def can_give(self, name: str) -> bool:
        """Not a server's to its callers, nor a secret's source. The profile's `env` has the last word."""
        if self._is_remote:
            return False
        secrets = self._profile.secrets
        return (
            name in os.environ and name not in (*secrets, *self._profile.env) and not is_source(name, secrets)
        )

    def _granted(self) -> list[tuple[str, str]]:
        """Each name, with its host if it is a secret. A value may have come to look like a credential."""
        subjects = (each.subject for each in self._grants.in_force if each.kind == VARIABLE)
        given = (variables.split(each) for each in subjects if not variables.needs_host(each))
        return [(name, host) for name, host in given if self.can_give(name)]

    def values(self) -> dict[str, str]:
        values = {name: placeholder_for(name) if host else os.environ[name] for name, host in self._granted()}
        if _PATH not in values and self.can_give(_PATH) and (entries := self._shared_entries()):
            values[_PATH] = ":".join(entries)
        chosen = {*self._profile.env, *self._profile.secrets}
        return {name: value for name, value in self.of_project.items() if name not in chosen} | values

    def _shared_entries(self) -> list[str]:
        """Of PYTHONPATH. One in the project asks for that when an import reaches it."""
        workspace = self._workspace
        entries = (os.path.realpath(workspace.folder / each) for each in os.environ[_PATH].split(":") if each)
        return [
            each
            for each in entries
            if (workspace.has_project and is_within(each, str(workspace.project)))
            or workspace.is_shared(Path(each), True)
        ]

    def _may_ask_for_hub(self, granted: Collection[str]) -> bool:
        """Hugging Face's libraries stay offline after a no, and where they have been given a cache."""
        names = (*granted, *self._profile.env)
        if any(name in _HUB_CACHES for name in names) or model_cache() in self._workspace.tree.users.named:
            return False
        return self._hub is not None and not self._waiting.is_denied(self._hub)

    @cached_property
    def _hub(self) -> Wish | None:
        """None if it can never be granted."""
        wish = Wish(NETWORK, outside.hub_host(self._profile.env))
        return None if self._grants.why_refused(wish) else wish

    def follow_grants(self) -> None:
        hosts: dict[str, list[str]] = {}
        for name, host in self._granted():
            if host and os.environ[name].strip().isprintable():
                hosts.setdefault(name, []).append(host)
        self._network.add_secrets([Secret(name, hosts[name], os.environ[name].strip()) for name in hosts])

    def adopt(self, guest: Guest, is_new: bool) -> None:
        self._told = None

    async def tell_guest(self, guest: Guest) -> None:
        """Also what it needs in order to ask."""
        workspace = self._workspace
        layout = {
            "project": str(workspace.project),
            "folder": str(workspace.folder),
            "is_served": workspace.ledger.layout.is_served,
        }
        told: dict[str, Any] = {"granted": self.values(), "layout": layout if self._profile.ask else None}
        told["tries_hub"] = self._profile.ask and self._may_ask_for_hub(told["granted"])
        told["rules"] = workspace.showing.rules_version
        if told != self._told and guest.agent.offers(calls.Decided.name):
            with suppress(TimeoutError):
                await guest.ask(Lane.CONTROL, "cellwall_variables_request", told)
                self._told = told

    async def value_of(self, guest: Guest, name: str) -> str | None:
        """For a program that reads it."""
        if not self.can_give(name) or not await self._waiting.wanted(Wish(VARIABLE, name)):
            return None
        await self._network.tell_guest(guest)  # A secret needs its authority to be trusted.
        self._told = None
        return self.values().get(name)
