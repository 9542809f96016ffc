"""All that a cell can depend on besides its code, the cells before it and the files that it was seen to use.

Each thing is kept as a digest, under the words that name it, since a value may be a secret.
"""

import asyncio
import shutil
from collections.abc import Callable, Collection, Mapping
from functools import cache

from cellwall.model.grants import WRITE
from cellwall.model.settings import Settings
from cellwall.sandbox.origins import time_zone
from cellwall.sandbox.starter import Starter
from cellwall.session.grants.grants import Grants
from cellwall.session.outside.variables import Variables
from cellwall.store.images import key_of
from cellwall.store.templates import processor
from cellwall.workspace.files import Workspace
from cellwall.workspace.recorded import untracked

# A cell cannot tell what these are.
_UNSEEN = {
    *("reuse", "steps", "pool", "queue_timeout", "idle_timeout", "idle_action", "max_lifetime"),
    *("writable", "outputs", "artifact_limit", "scripts", "cell_timeout"),
}
Question = tuple[str, str]  # As `AskDesk` hears it: what is lacking, and its name.


class Circumstances:
    def __init__(
        self,
        starter: Starter,
        settings: Settings,
        workspace: Workspace,
        grants: Grants,
        variables: Variables,
        has_startup: Callable[[], bool],
    ) -> None:
        self._starter = starter
        self._settings = settings
        self._workspace = workspace
        self._grants = grants
        self._variables = variables
        self._has_startup = has_startup
        self._mounted: str | None = None
        self._processor = cache(processor)

    def now(self) -> dict[str, str]:
        """They are the same for all the cells of a run."""
        origin, grants, layout = self._starter.template.origin, self._grants, self._workspace.ledger.layout
        settings = {key: value for key, value in self._settings.values().items() if key not in _UNSEEN}
        granted = [
            [each.kind, each.subject, each.is_active] for each in grants.in_force if each.kind != WRITE
        ]
        denied = [[each.kind, each.subject, each.is_active] for each in grants.denied]
        facts = {
            "the Python environment": [origin.image, origin.env],
            "the machine or its sandbox program": [origin.runtime, origin.machine, self._processor()],
            "the project's place": [str(self._workspace.project), str(self._workspace.folder)],
            "the grants": [sorted(granted), sorted(denied), self._settings.policy.rules],
            **{f"the setting `{key}`": value for key, value in settings.items()},
            "the installed packages": [keys for keys in layout.package_sets[-1:] if keys],
            "the time zone": time_zone(),
            "a granted variable": self._variables.values(),
            "your IPython profile": self._has_startup(),
        }
        return {words: key_of(fact)[:16] for words, fact in facts.items()}

    async def untracked(self, *, afresh: bool = False) -> list[str | None]:
        """Digests of all that the guest can read without the host's seeing it. Raises NotRecordable.

        A recording looks at the mounts only once: after any change, they never have that digest again.
        """
        profile, workspace = self._settings.profile, self._workspace
        mounts = [*profile.mounts.values(), *filter(None, [profile.wheelhouse])]
        if mounts and (afresh or self._mounted is None):
            self._mounted = await asyncio.to_thread(untracked.digest_of_mounts, mounts)
        if workspace.ledger.layout.is_served:
            return [self._mounted, None]
        return [self._mounted, await asyncio.to_thread(workspace.recorded.digest_of_all)]

    def answers(self, questions: Collection[Question]) -> list[tuple[str, str, bool]]:
        """Whether the host has each variable or path that a cell lacked."""
        return [(what, name, self._has(what, name)) for what, name in questions]

    def _has(self, what: str, name: str) -> bool:
        if what == "variable":
            return self._variables.can_give(name)
        if what == "tool":
            return shutil.which(name) is not None
        return self._workspace.wish_for(name, is_listed=what == "listing") is not None

    def first_new_answer(self, answers: Collection[tuple[str, str, bool]]) -> str | None:
        for what, name, had in answers:
            if had != self._has(what, name):
                named = f"the variable {name[:200]!r}" if what == "variable" else repr(name[:200])
                return f"{named} {'is gone' if had else 'has appeared'}"
        return None


def first_difference(then: Mapping[str, str], now: Mapping[str, str]) -> str | None:
    return next((f"{words} changed" for words in (*now, *then) if then.get(words) != now.get(words)), None)
