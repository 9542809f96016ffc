"""HTML that may stand in Jupyter's own page: no script, no fetch, no reach outside its box."""

import hashlib
import re
from functools import cache
from typing import TYPE_CHECKING

from cellwall.outputs import css, media, notes
from cellwall.outputs.allowance import Allowance
from cellwall.outputs.outline import outline
from cellwall.outputs.text import WORD_JOINER, math_safe

if TYPE_CHECKING:
    import nh3

# Left out on purpose: `article`, so that no end tag can close the box; `wbr`, which MathJax reads
# through, so that it could split a TeX command; `svg` and `math`, where parsers disagree.
# fmt: off
INLINE_TAGS = frozenset({
    "b", "big", "br", "code", "del", "em", "i", "ins", "kbd", "mark", "s", "samp", "small", "span", "strike",
    "strong", "sub", "sup", "tt", "u", "var",
})
TAGS = INLINE_TAGS | {
    "a", "abbr", "audio", "blockquote", "caption", "center", "cite", "col", "colgroup", "dd", "details",
    "div", "dl", "dt", "figcaption", "figure", "font", "footer", "h1", "h2", "h3", "h4", "h5", "h6", "header",
    "hr", "img", "input", "label", "li", "meter", "ol", "p", "pre", "progress", "q", "rp", "rt", "ruby",
    "section", "source", "summary", "table", "tbody", "td", "tfoot", "th", "thead", "time", "tr", "ul",
    "video",
}
# fmt: on
_PLAYER = {"src", "controls", "autoplay", "loop", "muted"}
_CELL = {"colspan", "rowspan", "scope", "bgcolor", "nowrap"}
ATTRIBUTES = {
    "*": {"align", "class", "dir", "height", "hidden", "id", "lang", "style", "title", "valign", "width"},
    "a": {"href"},
    "audio": _PLAYER,
    "col": {"span"},
    "colgroup": {"span"},
    "details": {"open"},
    "font": {"color", "face", "size"},
    "img": {"src", "alt"},
    "input": {"checked", "disabled"},
    "label": {"for"},
    "meter": {"value", "min", "max"},
    "ol": {"start", "reversed", "type"},
    "progress": {"value", "max"},
    "source": {"src", "type"},
    "table": {"border", "cellpadding", "cellspacing", "bgcolor"},
    "td": _CELL,
    "th": _CELL,
    "video": _PLAYER | {"poster"},
}

# Paint containment clips everything inside, fixed-position elements included.
_BOX = '<article style="contain:paint;overflow:auto">{}</article>'
_WEB_LINK = re.compile(r"https?://|mailto:", re.IGNORECASE)
_FILE_LINK = re.compile(r"(?!/| |.*\.\.)[\w ./+=,()-]{1,500}")
_PAGE_CLASS = re.compile(r"(?<!\S)(?:jp|lm|cm|cellwall)-\S*")
_TAG_START = re.compile(r"<(?=[A-Za-z/!?])")
_MEANT_AS_HTML = re.compile(r"</|<br|&#|&\w++;")
_LABEL_STYLE = re.compile(r"[\w #%.,:;()-]*")


def clean_html(source: str, allowance: Allowance, script_note: str | None = notes.SCRIPT_REMOVED) -> str:
    """Raises TooComplex. A note at the end tells of anything visible that was taken out."""
    outlined = outline(source, TAGS, allowance)
    attributes = _AttributeCheck()
    markup = math_safe(_cleaner(attributes).clean(outlined.markup))

    stylesheet = "\n".join(outlined.stylesheets)
    if stylesheet:
        css.charge(stylesheet, allowance)
        scope = "cellwall-" + hashlib.sha256(stylesheet.encode()).hexdigest()[:12]
        markup = (
            f'<style>{css.clean_stylesheet(stylesheet, scope)}</style><div class="{scope}">{markup}</div>'
        )
    if stylesheet or attributes.styled:
        markup = _BOX.format(markup)

    if outlined.had_script and script_note:
        return markup + notes.as_html(script_note)
    if outlined.had_loader or css.names_url(stylesheet):
        return markup + notes.as_html(notes.REMOTE)
    if stylesheet and not outlined.markup.strip():
        return markup + notes.as_html(notes.LONE_STYLE)
    return markup + notes.as_html(attributes.note) if attributes.note else markup


def clean_label(source: str, allowance: Allowance) -> str:
    """A widget's description. Another message can switch it between text and HTML, so it suits both."""
    if not _MEANT_AS_HTML.search(source):
        return math_safe(_TAG_START.sub("<" + WORD_JOINER, source))
    outlined = outline(source, INLINE_TAGS, allowance)
    return math_safe(_label_cleaner().clean(outlined.markup))


class _AttributeCheck:
    """Called by nh3 with each attribute that is allowed by name. Returns the value to keep, if any."""

    def __init__(self) -> None:
        self.styled = False
        self.note: str | None = None

    def __call__(self, tag: str, name: str, value: str) -> str | None:
        match name:
            case "style":
                self.styled = True
                if css.names_url(value):
                    self.note = notes.REMOTE
                return css.clean_declarations(value) or None
            case "class":
                self.styled = True
                return _PAGE_CLASS.sub("", value)
            case "id" | "for":
                return css.own_id(value)
            case "href":
                return self._link(value)
            case "src" | "poster":
                return self._source(value, is_image=tag == "img" or name == "poster")
        return value

    def _link(self, url: str) -> str | None:
        if url.startswith("#"):
            return "#" + css.own_id(url[1:])
        if _WEB_LINK.match(url) or _FILE_LINK.fullmatch(url):
            return url
        self.note = notes.LINK
        return None

    def _source(self, url: str, is_image: bool) -> str | None:
        if media.is_embedded_image(url) if is_image else media.is_embedded_recording(url):
            return url
        self.note = notes.MEDIA if url.startswith("data:") else notes.REMOTE
        return None


def _cleaner(check: _AttributeCheck) -> "nh3.Cleaner":
    import nh3

    # nh3 drops other schemes before the check sees them. These are listed so that they get a note.
    schemes = {"http", "https", "mailto", "data", "javascript", "file", "ftp", "blob"}
    return nh3.Cleaner(
        tags=TAGS,
        attributes=ATTRIBUTES,
        attribute_filter=check,
        url_schemes=schemes,
        set_tag_attribute_values={"input": {"type": "checkbox"}, "a": {"target": "_blank"}},
    )


@cache
def _label_cleaner() -> "nh3.Cleaner":
    import nh3

    # ipywidgets cuts math out of a description and pastes it back, which breaks open any attribute
    # that holds a math delimiter.
    def check(tag: str, name: str, value: str) -> str | None:
        return css.clean_declarations(value) if _LABEL_STYLE.fullmatch(value) else None

    return nh3.Cleaner(
        tags=INLINE_TAGS,
        attributes={"*": {"style"}},
        attribute_filter=check,
        filter_style_properties={"color", "background-color", "font-size", "font-style", "font-weight"},
    )
