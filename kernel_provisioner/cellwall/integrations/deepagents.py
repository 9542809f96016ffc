"""A sandbox backend for deepagents."""

from typing import Any

from deepagents.backends.protocol import ExecuteResponse, FileDownloadResponse, FileUploadResponse
from deepagents.backends.sandbox import BaseSandbox

from cellwall.integrations.usual import shell_code
from cellwall.model.errors import SandboxError
from cellwall.sdk import CommandTimeout, Sandbox

_TIMED_OUT = 124
_ERRORS = {
    "not_found": "file_not_found",
    "not_permitted": "permission_denied",
    "is_a_folder": "is_directory",
    "not_a_folder": "invalid_path",
}


def _word_for(error: SandboxError) -> str:
    if error.errno is None:
        raise error
    return _ERRORS.get(error.reason or "", error.message)


class CellwallSandbox(BaseSandbox):
    """Wraps `sandbox`, or else starts one with the keywords of `Sandbox.create`."""

    def __init__(self, sandbox: Sandbox | None = None, **options: Any) -> None:
        self.sandbox = sandbox or Sandbox.create(**options)

    @property
    def id(self) -> str:
        return self.sandbox.sandbox_id

    def execute(self, command: str, *, timeout: int | None = None) -> ExecuteResponse:
        try:
            result = self.sandbox.commands.run(command, "none" if timeout == 0 else timeout)
            code, remark = shell_code(result.exit_code), ""
        except CommandTimeout as late:
            result, code, remark = late.result, _TIMED_OUT, f"\n{late.message}"
        between = "\n" if result.stdout and result.stderr and not result.stdout.endswith("\n") else ""
        return ExecuteResponse(result.stdout + between + result.stderr + remark, code, result.truncated)

    def upload_files(self, files: list[tuple[str, bytes]]) -> list[FileUploadResponse]:
        return [self._upload(*each) for each in files]

    def _upload(self, path: str, content: bytes) -> FileUploadResponse:
        if not path.startswith("/"):
            return FileUploadResponse(path, "invalid_path")
        try:
            self.sandbox.files.write(path, content)
        except SandboxError as error:
            return FileUploadResponse(path, _word_for(error))
        return FileUploadResponse(path)

    def download_files(self, paths: list[str]) -> list[FileDownloadResponse]:
        return list(map(self._download, paths))

    def _download(self, path: str) -> FileDownloadResponse:
        if not path.startswith("/"):
            return FileDownloadResponse(path, error="invalid_path")
        try:
            return FileDownloadResponse(path, self.sandbox.files.read(path, "bytes"))
        except SandboxError as error:
            return FileDownloadResponse(path, error=_word_for(error))
