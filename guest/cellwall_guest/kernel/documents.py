"""Turns a displayed PDF into a file, which the host offers as an artifact. A page is never given one."""

import base64
import hashlib
from contextlib import suppress
from pathlib import Path
from typing import Any

from cellwall_guest.protocol import paths

_PDF = "application/pdf"


def offer_documents(bundle: dict[str, Any]) -> dict[str, Any]:
    """Only where the PDF is all there is to see."""
    if _PDF in bundle and bundle.keys() <= {_PDF, "text/plain"}:
        with suppress(OSError, ValueError, TypeError):
            document = bundle[_PDF] if isinstance(bundle[_PDF], bytes) else base64.b64decode(bundle[_PDF])
            name = f"displayed-{hashlib.sha256(document).hexdigest()[:8]}.pdf"
            Path(paths.START, name).write_bytes(document)
            return {"text/plain": f"Cellwall: a PDF is not shown in the page. It is offered as {name}."}
    return bundle
