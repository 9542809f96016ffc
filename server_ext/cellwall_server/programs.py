"""Starts sandboxes for remote programs, as the SDK does for local ones. Jupyter does not manage them."""

import asyncio
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from cellwall.model.errors import ErrorCode, SandboxError
from cellwall.model.in_force import IMAGES_OWN, NO_PYTHON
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

    def allowed(self, profile: Mapping[str, Any]) -> dict[str, Any]:
        """What a caller set, with an offered image in the place of its name.

        Closed keys are refused before anything reads their values, so that no answer tells what the host has.
        """
        policy = self.policy()
        allowed = (OPEN_PROFILE_KEYS - FILE_KEYS) | set(policy.remote_settings)
        named = {key for key, value in profile.items() if not (key in FILE_KEYS and value in _NOTHING)}
        if profile.get("python") in (IMAGES_OWN, NO_PYTHON):
            named.remove("python")
        if isinstance(image := profile.get("image"), str) and image in policy.images:
            profile = {**profile, "image": policy.images[image]}
            named.remove("image")
        elif image is not None and "image" not in allowed:
            offered = ", ".join(sorted(policy.images)) or "none"
            message = f"This server does not offer the image {image!r:.100}. It offers: {offered}."
            raise SandboxError(ErrorCode.NOT_ALLOWED, message)
        if closed := sorted(named & Profile.model_fields.keys() - allowed):
            message = (
                f"A caller on another machine may not set {', '.join(closed)}. "
                f"The server's owner can allow that with remote_settings in {FILE_NAME}."
            )
            raise SandboxError(ErrorCode.NOT_ALLOWED, message)
        return dict(profile)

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
