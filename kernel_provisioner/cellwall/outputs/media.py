"""Embedded images, sound and video, told from look-alikes that would make the browser fetch."""

import base64
import binascii
import re

_BASE64 = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/=\r\n"
_IMAGE_URL = re.compile(r"data:image/(?:png|jpe?g|gif|webp|bmp|avif|svg\+xml)[;,]")
_RECORDING_URL = re.compile(r"data:(?:audio|video)/(?![\w.+-]*mpegurl)[\w.+-]{1,40};base64,", re.IGNORECASE)

_IMAGE_SIGNATURES = {
    "png": re.compile(rb"\x89PNG"),
    "jpeg": re.compile(rb"\xff\xd8\xff"),
    "gif": re.compile(rb"GIF8"),
    "webp": re.compile(rb"RIFF....WEBP", re.DOTALL),
    "bmp": re.compile(rb"BM"),
    "avif": re.compile(rb"....ftypavif", re.DOTALL),
}
# Browsers go by content and not by the stated type, and a streaming playlist names URLs to fetch.
_RECORDING_SIGNATURES = {
    "wav": re.compile(rb"RIFF....WAVE", re.DOTALL),
    "mpeg": re.compile(rb"ID3|\xff[\xe0-\xff]"),
    "ogg": re.compile(rb"OggS"),
    "flac": re.compile(rb"fLaC"),
    "mp4": re.compile(rb"....ftyp", re.DOTALL),
    "webm": re.compile(rb"\x1a\x45\xdf\xa3"),
}

# fmt: off
_DRAWING_TAGS = frozenset({
    "svg", "g", "defs", "symbol", "use", "title", "desc", "metadata", "style", "image", "marker", "pattern",
    "path", "rect", "circle", "ellipse", "line", "polyline", "polygon", "text", "tspan", "textPath",
    "clipPath", "mask", "linearGradient", "radialGradient", "stop",
    "rdf:RDF", "cc:Work", "cc:Agent", "dc:type", "dc:date", "dc:format", "dc:creator", "dc:title",
})
# fmt: on
_SVG_TAG = re.compile(r"<([^\s/>!?][^\s/>]{0,40})")
_MATPLOTLIB_STYLE = '<style type="text/css">*{stroke-linejoin: round; stroke-linecap: butt}</style>'
# Matched against lower-case text. Each starts with a literal, which keeps the search fast.
_SVG_HAZARDS = [
    re.compile(pattern)
    for pattern in (
        r"on(?<![\w-]on)[a-z]++\s*+=",
        r"""href\s*+=(?!["'](?:#|data:image/(?:png|jpeg);))""",
        r"url\((?!#)",
        r"&#(?!45;|39;|160;)",
        r"<(?:style|!entity|!attlist|\?xml-)",
        r"\\",
        r"image-set",
        r"position\s*+[:/]",
        r"data-",
    )
]


def is_base64(text: str) -> bool:
    return text.isascii() and not text.encode().translate(None, _BASE64)


def image_format(data: bytes) -> str | None:
    return next((name for name, start in _IMAGE_SIGNATURES.items() if start.match(data)), None)


def recording_format(data: bytes) -> str | None:
    if data.startswith(b"#EXT"):
        return None
    return next((name for name, start in _RECORDING_SIGNATURES.items() if start.match(data)), None)


def is_embedded_image(url: str) -> bool:
    return bool(_IMAGE_URL.match(url))


def is_embedded_recording(url: str) -> bool:
    if not (found := _RECORDING_URL.match(url)):
        return False
    try:
        start = base64.b64decode(url[found.end() : found.end() + 16], validate=True)
    except (binascii.Error, ValueError):
        return False
    return recording_format(start) is not None


def is_plain_drawing(svg: str) -> bool:
    """Whether SVG is harmless even in a client that puts it straight into its page."""
    svg = svg.replace(_MATPLOTLIB_STYLE, "")
    if not all(found[1] in _DRAWING_TAGS for found in _SVG_TAG.finditer(svg)):
        return False
    svg = svg.lower()
    return not any(hazard.search(svg) for hazard in _SVG_HAZARDS)


def svg_url(svg: bytes) -> str:
    """As the source of an `img`, any SVG is passive: browsers run and fetch nothing for it."""
    if b"xmlns=" not in svg:
        namespaces = b'xmlns="http://www.w3.org/2000/svg"'
        if b"xmlns:xlink=" not in svg:
            namespaces += b' xmlns:xlink="http://www.w3.org/1999/xlink"'
        svg = svg.replace(b"<svg", b"<svg " + namespaces, 1)
    return "data:image/svg+xml;base64," + base64.b64encode(svg).decode()
