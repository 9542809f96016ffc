"""Puts the files that an output names into it, since a page is never let fetch one.

This is a convenience and no part of the boundary: the host filters the result like any output.
"""

import base64
import mimetypes
import os
import re
from contextlib import suppress
from html import unescape
from typing import Any
from urllib.parse import unquote, urlsplit

_HTML, _MARKDOWN = "text/html", "text/markdown"
_MOST_BYTES = 16 << 20  # In base64, they must fit the host's bound on markup.
_MEDIA = re.compile(
    r"""(<(?:img|video|audio|source)\s(?:[^<>]{0,500}?\s)?(?:src|poster)=["']?)(?!data:)([^"'<>]{1,500}?)(?=["'>]|\s+\w+=)""",
    re.I,
)
_IN_MARKDOWN = re.compile(r"(!\[[^\]\n]{0,500}\]\()([^()\s]{1,500})(?=[\s)])")
_WHOLE_FRAME = re.compile(r"\s*<iframe\s([^<>]{0,1000})>\s*</iframe>\s*", re.I)
# As Dash, Gradio and TensorBoard show their own servers.
_SERVERS_FRAME = re.compile(
    r"""<iframe\s[^<>]{0,500}?(?:src=["']https?://(?:localhost|127\.0\.0\.1|0\.0\.0\.0):"""
    r"""|id="tensorboard-frame-.{0,1000}?const port = )(\d+)""",
    re.I | re.S,
)
_OPENED = "Cellwall: this page is served on port {}. In JupyterLab, its card or the panel's Grants open it."
_SCRIPT = re.compile(r"""<script\s[^<>]{0,200}?src=["']([^"']{1,500})["'][^<>]{0,200}>\s*</script>""", re.I)
_STYLES = re.compile(r"""<link\s[^<>]{0,200}?href=["']([^"']{1,500}\.css)["'][^<>]{0,200}>""", re.I)


class _Files:
    def __init__(self, folder: str) -> None:
        self.folder, self._left = folder, _MOST_BYTES

    def path(self, url: str) -> str:
        """Nothing for an address that is not relative."""
        with suppress(ValueError):
            parts = urlsplit(unescape(url))
            if parts.path and not (parts.scheme or parts.netloc or parts.path.startswith("/")):
                return os.path.join(self.folder, unquote(parts.path))
        return ""

    def read(self, url: str) -> bytes | None:
        with suppress(OSError, ValueError):
            if os.path.isfile(path := self.path(url)) and (size := os.path.getsize(path)) <= self._left:
                self._left -= size
                with open(path, "rb") as file:
                    return file.read(size)
        return None

    def media(self, found: re.Match[str]) -> str:
        kind = mimetypes.guess_type(self.path(found[2]))[0] or ""
        data = self.read(found[2]) if kind.startswith(("image/", "audio/", "video/")) else None
        return found[0] if data is None else f"{found[1]}data:{kind};base64,{base64.b64encode(data).decode()}"

    def inlined(self, tag: str, pattern: re.Pattern[str], markup: str) -> str:
        def element(found: re.Match[str]) -> str:
            if (data := self.read(found[1])) is None:
                return found[0]
            text = data.decode("utf-8-sig", "replace").replace(f"</{tag}", rf"<\/{tag}")
            return f"<{tag}>{text}</{tag}>"

        return pattern.sub(element, markup)


def with_files(
    bundle: dict[str, Any], metadata: dict[str, Any], folder: str
) -> tuple[dict[str, Any], dict[str, Any]]:
    """`folder` is the notebook's, at which a browser would start a relative address."""
    files = _Files(folder)
    if isinstance(text := bundle.get(_MARKDOWN), str):
        bundle = bundle | {_MARKDOWN: _MEDIA.sub(files.media, _IN_MARKDOWN.sub(files.media, text))}
    if not isinstance(markup := bundle.get(_HTML), str) or "src" not in markup:
        return bundle, metadata
    if len(markup) < 2000 and (server := _SERVERS_FRAME.search(markup)):
        return {"text/plain": _OPENED.format(server[1])}, {}
    if frame := _WHOLE_FRAME.fullmatch(markup):
        attributes = dict(re.findall(r"""(\w+)=["']([^"']*)""", frame[1]))
        path = files.path(url := attributes.get("src", ""))
        if path.lower().endswith((".html", ".htm")) and (page := files.read(url)) is not None:
            files.folder, markup = os.path.dirname(path), page.decode("utf-8-sig", "replace")
            markup = files.inlined("script", _SCRIPT, files.inlined("style", _STYLES, markup))
            if (height := attributes.get("height", "").removesuffix("px")).isdecimal():
                metadata = metadata | {_HTML: {"height": int(height)}}
    return bundle | {_HTML: _MEDIA.sub(files.media, markup)}, metadata
