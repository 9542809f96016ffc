"""Where the files that the host collects begin: at the workspace, or at the project once that is shown."""

from collections.abc import Iterable
from dataclasses import dataclass

from cellwall_guest.protocol import paths


@dataclass
class Roots:
    upper: str = paths.LAYER
    lower: str = paths.INPUTS
    merged: str = paths.VIEW + paths.WORKSPACE
    places: tuple[str, ...] = (paths.WORKSPACE,)  # As the kernel sees it.

    @property
    def is_project(self) -> bool:
        return self.lower != paths.INPUTS

    def within(self, guest_paths: Iterable[str]) -> set[str]:
        """Those that lie inside, as relative paths."""
        starts = [f"{place}/" for place in self.places]
        return {
            path.removeprefix(start) for path in guest_paths for start in starts if path.startswith(start)
        }


# There is one, as there is one table of mounts.
roots = Roots()
