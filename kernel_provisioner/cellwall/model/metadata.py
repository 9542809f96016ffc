"""The labels that a program gives its sandboxes, to find them again."""

from collections.abc import Mapping

from cellwall.model.errors import ErrorCode, SandboxError

_MOST, _LONGEST = 64, 1000


def checked_metadata(metadata: object) -> dict[str, str]:
    if metadata is None:
        return {}
    if not isinstance(metadata, Mapping) or not all(
        isinstance(text, str) for each in metadata.items() for text in each
    ):
        raise SandboxError(ErrorCode.INVALID_ARGUMENT, "metadata maps text to text, as in {'user': 'ada'}.")
    if len(metadata) > _MOST or any(len(text) > _LONGEST for each in metadata.items() for text in each):
        message = f"metadata takes {_MOST} entries, with {_LONGEST:,} characters in each name and value."
        raise SandboxError(ErrorCode.INVALID_ARGUMENT, message)
    return dict(metadata)
