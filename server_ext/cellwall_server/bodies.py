"""What requests may carry."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

# The other keys name programs and folders of the host, keep spares on it or weaken the boundary,
# which only a kernelspec's author may choose.
OPEN_PROFILE_KEYS = frozenset(
    {
        *("preload", "env", "memory", "cpus", "disk", "processes", "open_files", "files"),
        *("cell_timeout", "output_limit", "idle_timeout", "idle_action", "max_lifetime"),
        *("share", "outputs", "artifact_limit", "scripts", "steps", "writable", "ask", "user"),
    }
)
FILE_KEYS = frozenset({"share", "outputs", "writable"})


class Body(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, strict=True)


class NewSandbox(Body):
    kernel_name: str = "sandboxed-python"
    notebook: str | None = None
    checkpoint: str | None = None
    profile: dict[str, Any] = {}
    program: bool = False
    metadata: dict[str, str] | None = None


class SandboxChange(Body):
    # The supervisor reads durations, and holds them to the policy.
    idle_timeout: Any = None
    timeout: Any = None


class Code(Body):
    code: str
    timeout: Any = None
    tags: list[str] | None = None


class NewCheckpoint(Body):
    name: str | None = None


class CheckpointChange(Body):
    name: str


class RestoreOrder(Body):
    checkpoint: str
    undo: bool = True


class ForkOrder(Body):
    checkpoint: str | None = None
    reseed: bool = False
    program: bool = False


class CommandOrder(Body):
    command: str
    timeout: Any = None
    cwd: str = "."
    env: dict[str, str] = {}
    stdin: str = ""
    stdin_base64: str = ""
    keep_stdin: bool = False
    background: bool = False
    stream: bool = False
    user: str | int | None = None
    pty: list[int] | None = None


class ResizeOrder(Body):
    tag: str = ""
    pty: list[int]


class WaitOrder(Body):
    tag: str = ""
    timeout: Any = None
    stream: bool = False
    passive: bool = False


class FileOrder(Body):
    action: Literal["rename", "make_dir"]
    path: str | None = None
    target: str | None = None
    user: str | None = None


class SaveOrder(Body):
    notebook: str
    path: str | None = None
    overwrite: bool = False
    keep_folders: bool = False


class ArtifactKey(Body):
    path: str
    sha256: str


class SaveAllOrder(Body):
    notebook: str
    files: list[ArtifactKey] | None = None
    active: bool = False
    overwrite: bool = False


class Answer(Body):
    answer: Literal["yes", "always", "no"]
    subject: str | None = None
    host: str | None = None


class NewGrant(Body):
    kind: Literal[
        "read", "write", "limit", "package", "network", "variable", "tool", "environment", "project"
    ]
    subject: str = Field(min_length=1)
    remember: bool = False


# An empty list is refused, since a filter that matched nothing must not come to mean everything.
class DiscardOrder(Body):
    paths: list[str] | None = Field(None, min_length=1)


class ApplyOrder(Body):
    paths: list[str] | None = Field(None, min_length=1)
    all: bool = False


class InstallOrder(Body):
    requirements: list[str] = Field(min_length=1)
    upgrade: bool = False
