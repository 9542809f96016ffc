"""From a profile to the image that its sandboxes start from."""

import time
from pathlib import Path

from cellwall.imaging.bench import Bench
from cellwall.imaging.builder import build
from cellwall.imaging.kit import Facts, look_at
from cellwall.imaging.pythons import choose_python
from cellwall.model.errors import ErrorCode, SandboxError
from cellwall.model.progress import Progress
from cellwall.model.roots import unusable
from cellwall.model.settings import Settings
from cellwall.roots.disk import Disk, disk_name, make_disk, restore_disk
from cellwall.roots.getting import bounds_of, get_root
from cellwall.store import kits
from cellwall.store.disk import locked, write_record
from cellwall.store.home import Home
from cellwall.store.images import FORMAT, Image, open_image
from cellwall.store.roots import Root

_RETRY_AFTER = 300  # Seconds, once ipykernel could not be fetched.


class Maker:
    def __init__(self, home: Home, settings: Settings, scratch: Path, progress: Progress) -> None:
        self._home = home
        self._settings = settings
        self._progress = progress
        self._bounds = bounds_of(settings.policy)
        self._bench = Bench(home, settings, scratch, progress)

    def root(self, *, anew: bool = False) -> Root:
        profile = self._settings.profile
        if profile.dockerfile:
            return build(self._bench, profile.dockerfile, anew=anew)
        if not profile.image:
            raise unusable("No image is named.")
        return get_root(self._home, profile.image, self._settings.policy, self._progress, anew=anew)

    def image(self) -> Image:
        home, profile = self._home, self._settings.profile
        if self._settings.kit:
            image = open_image(home, self._settings.kit)
        else:
            record = kits.kit_record(home, profile, root := self.root())
            with locked(home.common.locks / f"kit-{record.stem}"):
                found = kits.current_kit(home, profile, root, self._bench.host.image)
                image = found or self._make(root, record)
        restore_disk(home, image, self._bounds, self._progress)
        return image

    def _make(self, root: Root, record: Path) -> Image:
        home, profile = self._home, self._settings.profile

        def look(disk: Disk) -> tuple[tuple[int, int], Facts]:
            try:
                facts = look_at(disk, root.config, profile.user or root.config.user)
            except LookupError as error:
                raise SandboxError(ErrorCode.INVALID_ARGUMENT, f"user: {error}.") from None
            return facts.ids, facts

        facts = make_disk(home, root, self._bounds, look, self._progress)
        python = choose_python(self._bench, root, disk := disk_name(root, facts.ids), facts)
        image = self._bench.write_kit(root, disk, facts, python, shares=profile.share != "none")
        until = time.time() + _RETRY_AFTER if python.may_pass else None
        write_record(record, FORMAT, {"python": profile.interpreter, "image": image.digest, "until": until})
        return image
