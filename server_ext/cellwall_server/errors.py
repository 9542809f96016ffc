"""How failures look over HTTP."""

from http import HTTPStatus

from tornado.web import HTTPError

from cellwall.model.errors import ErrorCode, SandboxError

RETRY_AFTER = 10
_STATUSES = {
    ErrorCode.INVALID_ARGUMENT: HTTPStatus.BAD_REQUEST,
    ErrorCode.NOT_ALLOWED: HTTPStatus.FORBIDDEN,
    ErrorCode.SANDBOX_NOT_FOUND: HTTPStatus.NOT_FOUND,
    ErrorCode.CHECKPOINT_NOT_FOUND: HTTPStatus.NOT_FOUND,
    ErrorCode.STEP_NOT_FOUND: HTTPStatus.NOT_FOUND,
    ErrorCode.FILE_NOT_FOUND: HTTPStatus.NOT_FOUND,
    ErrorCode.PROCESS_NOT_FOUND: HTTPStatus.NOT_FOUND,
    ErrorCode.TOO_MANY_SANDBOXES: HTTPStatus.TOO_MANY_REQUESTS,
    ErrorCode.CHECKPOINT_FAILED: HTTPStatus.INTERNAL_SERVER_ERROR,
    ErrorCode.HOST_FAULT: HTTPStatus.INTERNAL_SERVER_ERROR,
    ErrorCode.BACKEND_UNAVAILABLE: HTTPStatus.SERVICE_UNAVAILABLE,
    ErrorCode.QUOTA_EXCEEDED: HTTPStatus.INSUFFICIENT_STORAGE,
}
_SERVER_CODES = {
    400: "invalid_argument",
    403: "forbidden",
    404: "not_found",
    405: "method_not_allowed",
    409: "conflict",
}


class Refusal(HTTPError):
    def __init__(
        self, status: int, code: str, message: str, state_lost: bool = False, **details: object
    ) -> None:
        super().__init__(status, "%r", message)
        self.body = {"code": code, "message": message, "state_lost": state_lost} | details


def conflict(message: str) -> Refusal:
    return Refusal(HTTPStatus.CONFLICT, "conflict", message)


def refusal_of(status: int, error: BaseException | None) -> Refusal:
    if isinstance(error, Refusal):
        return error
    if isinstance(error, SandboxError):
        # The other codes all say that the sandbox or the checkpoint is in no state to do this.
        status = _STATUSES.get(error.code, HTTPStatus.CONFLICT)
        return Refusal(status, error.code.value, error.message, error.state_lost, **error.details)
    message = HTTPStatus(status).phrase
    if isinstance(error, HTTPError) and error.log_message:
        message = error.log_message % error.args if error.args else error.log_message
    elif status == HTTPStatus.INTERNAL_SERVER_ERROR:
        message = "Cellwall failed on the host; see the server's log."
    return Refusal(status, _SERVER_CODES.get(status, "server_error"), message)
