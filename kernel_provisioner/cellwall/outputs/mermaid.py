"""Mermaid diagrams. JupyterLab draws them in its own page, so only plain ones pass."""

import re

from cellwall.outputs.allowance import Allowance

MIME = "text/vnd.mermaid"
_LONGEST = 50_000  # Mermaid's own limit.
_KIND = re.compile(
    r"\s*(?:%%[^\n]*\n\s*)*(?:graph|flowchart|sequenceDiagram|classDiagram|stateDiagram|erDiagram|gantt|pie"
    r"|journey|mindmap|timeline|gitGraph)\b"
)
_HARMLESS_TAG = re.compile(r"<br ?/?>|<<(?:interface|abstract|enumeration|service|choice|fork|join)>>", re.I)
# Tags and what becomes them; settings; pictures; entities; math; Markdown; CSS's loaders; links.
_ACTIVE = re.compile(
    r"<(?![-=|. \d]|<-)|~|%%\s*\{|@|[&#]\w+;|[\ufb02\u00b6\\`$]|!\[|\]\(|//|(?:url|image|set|src|icon)\s*\("
    r"|(?:^|;)\s*(?:click|links?|callback|details)\b|properties|todayMarker",
    re.IGNORECASE | re.MULTILINE,
)
_STYLING = re.compile(r"\b(?:style|classDef|linkStyle|cssClass)\s", re.IGNORECASE)
_PLAIN_STYLE = re.compile(
    r"\s*(?:style|classDef|linkStyle) +[\w,-]+ +"
    r"(?:(?:fill|color|stroke(?:-\w+)?|font-(?:size|weight)|opacity)"
    r": ?[\w#. ]++(?:, *|;?\s*$))++"
)


def is_plain_diagram(source: str, allowance: Allowance) -> bool:
    """Whether it holds no markup, URL, setting or free CSS. Raises TooComplex."""
    if len(source) > _LONGEST:
        return False
    allowance.spend(steps=len(source) // 16)
    lines = (line for line in source.splitlines() if not _PLAIN_STYLE.fullmatch(line))
    rest = _HARMLESS_TAG.sub("_", "\n".join(line.strip() for line in lines if line.strip()))
    return bool(_KIND.match(rest)) and not _ACTIVE.search(rest) and not _STYLING.search(rest)
