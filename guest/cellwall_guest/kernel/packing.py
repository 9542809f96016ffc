"""Writes the kernel's messages as JSON. jupyter_client's own packer drops one that has a lone surrogate."""

import codecs
import json

from jupyter_client.jsonutil import json_clean, json_default

_REPLACE = "cellwall-replace"
_ENCODER = json.JSONEncoder(default=json_default, ensure_ascii=False)


def _replacement(error: UnicodeError) -> tuple[bytes, int]:
    """U+FFFD, which is what clients show for a stock kernel's undecodable bytes."""
    assert isinstance(error, UnicodeEncodeError)
    return "\ufffd".encode() * (error.end - error.start), error.end


codecs.register_error(_REPLACE, _replacement)


def pack(value: object) -> bytes:
    try:
        text = _ENCODER.encode(value)
    except TypeError:
        # As the stock kernel does for what is not quite JSON, such as a dict with tuples for keys.
        text = _ENCODER.encode(json_clean(value))
    return text.encode(errors=_REPLACE)
