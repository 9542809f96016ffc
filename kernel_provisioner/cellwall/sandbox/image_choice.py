"""Which stored image a supervisor's sandboxes start from."""

from dataclasses import replace

from cellwall.model.settings import Settings
from cellwall.sandbox import job
from cellwall.store import kits
from cellwall.store.home import Home
from cellwall.store.images import Image, current_image, open_image
from cellwall.store.roots import known_root


class ImageChoice:
    def __init__(self, home: Home, chosen: str | None) -> None:
        self.chosen = chosen  # For a profile with an OCI root, once that is settled.
        self._given = chosen
        self._home = home

    def choose_again(self) -> None:
        """A spare's tag or Dockerfile may have changed while it waited."""
        self.chosen = self._given

    def _as_set_now(self, settings: Settings, live_folder: str | None) -> Image | None:
        home, profile = self._home, settings.profile
        sealed = current_image(home, profile.interpreter, profile.tools, live_folder)
        if sealed is None or not profile.root:
            return sealed
        root = known_root(home, profile.root)
        return kits.current_kit(home, profile, root, sealed) if root else None

    def current(self, settings: Settings, live_folder: str | None) -> Image | None:
        """None if something must first be sealed, pulled or built."""
        image = (
            open_image(self._home, self.chosen) if self.chosen else self._as_set_now(settings, live_folder)
        )
        return image if image and kits.note_use(self._home, image) else None

    async def make(self, settings: Settings, say: job.Say) -> str:
        """For a profile with an OCI root. The program is named, since it starts sandboxes of its own."""
        return str(await job.run(self._home, "imaging", replace(settings, kit=self.chosen).to_json(), say))
