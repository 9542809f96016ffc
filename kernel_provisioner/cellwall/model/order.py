"""What a waiting supervisor is told when it is put to use."""

from dataclasses import dataclass, field

from cellwall.model.errors import ErrorCode, SandboxError

# Of all that a supervisor and its callers say to each other. It rises with any change, and both must match.
API = 3
API_MARK = f"api-{API}"  # A file in the folder of each supervisor that speaks it.


def another_release(more: str = "") -> SandboxError:
    message = f"Cellwall has been upgraded since this was started. Restart Jupyter.{more}"
    return SandboxError(ErrorCode.UNSUPPORTED, message)


@dataclass(frozen=True)
class Order:
    """What a supervisor is claimed with."""

    id: str
    folder: str  # What `share` and `outputs` refer to.
    connection_file: str | None = None  # None for a sandbox that only the control API reaches.
    ipc_base: str = "/"  # Where a relative ipc address in the connection file starts.
    session: str | None = None  # The notebook, relative to the folder.
    family: str | None = None  # Whose checkpoints it shares, when there is no notebook: a fork's parent's.
    grants_from: str | None = None  # The sandbox whose own grants a fork begins with.
    restarted: bool = False
    parent: int = 0  # The process that it must not outlive.
    vscode: int = 0  # VS Code's process, if that started it. It must not outlive this one either.
    sleeps_without: int = 0  # The process whose end puts it to sleep.
    usual_steps: int = 0  # For a profile that does not set `steps`.
    wants_text: bool = False  # Its client would give a model every form of a card, so it gets only text.
    is_remote: bool = False  # A server started it for a program on another machine.
    metadata: dict[str, str] = field(default_factory=dict)
    # Those that a stock kernel would start with. A spare's own may be older.
    variables: dict[str, str] = field(default_factory=dict, repr=False)
