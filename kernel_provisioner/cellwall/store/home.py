"""The layout of `$CELLWALL_HOME`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

from cellwall.model.errors import ErrorCode, SandboxError
from cellwall.model.locations import state_folder

_TENANTS = "served-tenants"


@dataclass(frozen=True)
class Home:
    """The user's state folder. Each property makes its subfolder, private to the user."""

    path: Path

    @classmethod
    def current(cls) -> Self:
        return cls(state_folder())

    def of_tenant(self, name: str) -> "Home":
        """A state folder of its own, which shares only what is sealed with this one."""
        return Home(self._folder(_TENANTS) / name)

    @property
    def tenants(self) -> "list[Home]":
        return [Home(each) for each in (self.path / _TENANTS).glob("*/")]

    @property
    def common(self) -> "Home":
        """Where runtimes, images and templates are."""
        return Home(self.path.parent.parent) if self.path.parent.name == _TENANTS else self

    def _folder(self, name: str) -> Path:
        folder = self.path / name
        if not folder.is_dir():
            try:
                self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
                folder.mkdir(mode=0o700, exist_ok=True)
            except OSError as error:
                raise SandboxError(
                    ErrorCode.BACKEND_UNAVAILABLE,
                    f"Cellwall cannot keep its state in {self.path}: {error.strerror}. "
                    "Set CELLWALL_HOME to a folder that you can write to.",
                ) from error
        return folder

    @property
    def runtimes(self) -> Path:
        """Copies of runsc, by digest."""
        return self.common._folder("runtimes")

    @property
    def objects(self) -> Path:
        """The files of all images and the layers of all roots, once each, by digest."""
        return self.common._folder("objects")

    @property
    def images(self) -> Path:
        return self.common._folder("images")

    @property
    def roots(self) -> Path:
        """OCI images, as links to their layers in `objects`, and the names that lead to them."""
        return self.common._folder("roots")

    @property
    def disks(self) -> Path:
        """Each root's layers, merged for gVisor."""
        return self.common._folder("disks")

    @property
    def environments(self) -> Path:
        """Which image each Python environment was last sealed as."""
        return self.common._folder("environments")

    @property
    def prefixes(self) -> Path:
        """The Python environments that were made from projects' files."""
        return self.common._folder("prefixes")

    @property
    def conda(self) -> Path:
        """The packages that were downloaded for those. The user's own cache may hold private ones."""
        return self._folder("conda")

    @property
    def offered(self) -> Path:
        """For each set of programs on the host's PATH, the stand-ins that ask for them."""
        return self.common._folder("offered")

    @property
    def templates(self) -> Path:
        return self.common._folder("templates")

    @property
    def libraries(self) -> Path:
        """The scripts that draw charts, by version. Saved notebooks name them, so they stay."""
        return self.common._folder("libraries")

    @property
    def checkpoints(self) -> Path:
        return self._folder("checkpoints")

    @property
    def pages(self) -> Path:
        """The pages of checkpoints' snapshots: a pool for each owner, and a base for each template."""
        return self._folder("pages")

    @property
    def records(self) -> Path:
        """The cells of runs that asked for reuse."""
        return self._folder("records")

    @property
    def artifacts(self) -> Path:
        return self._folder("artifacts")

    @property
    def packages(self) -> Path:
        """Wheels that were fetched for sandboxes, unpacked."""
        return self._folder("packages")

    @property
    def workspaces(self) -> Path:
        """What each sandbox needs again after a restart, such as its grants."""
        return self._folder("workspaces")

    @property
    def changes(self) -> Path:
        """Pending changes: a set for each project, and for each sandbox that has its own."""
        return self._folder("changes")

    @property
    def applications(self) -> Path:
        """What was written to the user's files, so that it can be taken back."""
        return self._folder("applications")

    @property
    def projects(self) -> Path:
        """For each project: its remembered grants and packages."""
        return self._folder("projects")

    @property
    def logs(self) -> Path:
        """The audit log, and what supervisors with no Jupyter server have to say."""
        return self._folder("logs")

    @property
    def running(self) -> Path:
        """One folder for each live supervisor."""
        return self._folder("run")

    @property
    def partial(self) -> Path:
        """Work in progress, which is renamed into place when it is whole."""
        return self._folder("partial")

    @property
    def locks(self) -> Path:
        return self._folder("locks")
