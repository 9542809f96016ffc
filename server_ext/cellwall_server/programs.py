"""Starts sandboxes for remote programs, as the SDK does for local ones. Jupyter does not manage them."""

import asyncio
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from cellwall.model.errors import ErrorCode, SandboxError
from cellwall.model.policy import FILE_NAME, PolicyInForce, load_policy
from cellwall.model.profile import Profile
from cellwall.model.settings import Settings
from cellwall.sdk.forking import plan_of_fork, private_settings
from cellwall.sdk.launch import DEFAULTS, Plan, launch
from cellwall.store.checkpoints.checkpoints import Checkpoints
from cellwall.store.home import Home
from cellwall.store.running import live_runs
from cellwall_server.bodies import FILE_KEYS, OPEN_PROFILE_KEYS

_NOTHING: tuple[object, ...] = (None, "none", [], {})


class Programs:
    def __init__(self, home: Home, folder: Path, policy: Callable[[], PolicyInForce] = load_policy) -> None:
        """`folder` is what `share` and `outputs` refer to."""
        self.policy = policy
        self._home = home
        self._folder = folder
        self._private: dict[str, dict[str, Any]] = {}  # By sandbox, what its forks need.

    def refuse_closed_keys(self, profile: Mapping[str, Any]) -> None:
        """Before anything reads their values, so that no answer tells what the host has."""
        allowed = (OPEN_PROFILE_KEYS - FILE_KEYS) | set(self.policy().remote_settings)
        named = {key for key, value in profile.items() if not (key in FILE_KEYS and value in _NOTHING)}
        if closed := sorted(named & Profile.model_fields.keys() - allowed):
            message = (
                f"A caller on another machine may not set {', '.join(closed)}. "
                f"The server's owner can allow that with remote_settings in {FILE_NAME}."
            )
            raise SandboxError(ErrorCode.NOT_ALLOWED, message)

    def refuse_grant(self, kind: str, act: str | None = None) -> None:
        """`act` is what was tried, if it is not a grant but gives as much."""
        if kind not in self.policy().remote_grants:
            message = (
                f"A caller on another machine may not {act or f'give a {kind} grant'}. "
                f"The server's owner can allow that with {kind!r} among the remote_grants in {FILE_NAME}."
            )
            raise SandboxError(ErrorCode.NOT_ALLOWED, message)

    async def start(
        self, profile: Mapping[str, Any], checkpoint: str | None, metadata: dict[str, str]
    ) -> str:
        where = "the sandbox's settings"
        settings = Settings.check(profile, where, DEFAULTS, from_program=True, policy=self.policy())
        if checkpoint is not None:
            checkpoint = (await asyncio.to_thread(Checkpoints(self._home).find, None, checkpoint)).id
        return await self._launch(
            Plan(settings, str(self._folder), checkpoint, metadata=metadata, home=self._home)
        )

    async def fork(self, parent: Mapping[str, Any], checkpoint: str, reseed: bool) -> str:
        plan = plan_of_fork(parent, self._private.get(parent["id"], {}), self._home, self.policy())
        return await self._launch(replace(plan, checkpoint=checkpoint, reseed=reseed))

    async def _launch(self, plan: Plan) -> str:
        supervisor = await launch(replace(plan, is_remote=True))
        running = {record.id for record in live_runs(self._home).values()}
        self._private = {each: self._private[each] for each in self._private if each in running}
        self._private[supervisor.id] = private_settings(plan.settings)
        return supervisor.id
