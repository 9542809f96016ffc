"""Text that is plain to an HTML parser, but that a terminal or MathJax would act on."""

import re

# Invisible, and neither a letter to TeX nor the start of a tag name to HTML.
WORD_JOINER = "\u2060"

# Past this many in one message, all escapes are disarmed without a look at each.
MAX_ESCAPES = 1_000_000

# An escape that opens a control string (clipboard, window title, file transfer), or that ends the
# text, where the next message could complete it. Colours and cursor movement pass.
_CONTROL_STRING = re.compile(r"\x1b(?=[\x00-\x1a\x1c-\x1f\x7f]*+(?:[\]PX^_]|\Z))")

_MATH_OPENER = re.compile(r"\$|\\[(\[]|\\begin|\\(?:eq)?ref")
# These commands put a URL, CSS or an attribute into the page. Macros can assemble any argument, so
# names are matched, and only a few literal, harmless arguments are let through. Macro expansion
# keeps two halves of a name apart; tag forms are put together another way, so they are refused too.
_ACTIVE_COMMAND = re.compile(
    r"""\\(?=
        (?:style|class|cssId|data|href|mmlToken|setOptions)(?![A-Za-z])
      | (?:re)?newtagform
      | bbox(?![A-Za-z{]|\[[\w ,.:%-]{0,100}\])
      | unicode(?![A-Za-z{])
      | require(?![A-Za-z]|\{(?:ams|amscd|bbox|boldsymbol|braket|cancel|color|enclose|mhchem|physics)\})
    )""",
    re.VERBOSE,
)


def terminal_safe(text: str) -> str:
    if "\x1b" not in text:
        return text
    if text.count("\x1b") > MAX_ESCAPES:
        return text.replace("\x1b", "\u241b")
    return _CONTROL_STRING.sub("\u241b", text)


def math_safe(text: str) -> str:
    """For text that MathJax will scan. A disarmed command is typeset as an unknown one."""
    if "\\" not in text or not _MATH_OPENER.search(text):
        return text
    return _ACTIVE_COMMAND.sub(r"\\" + WORD_JOINER, text)


def without_surrogates(text: str) -> str:
    """JSON can carry half a surrogate pair, which nothing that needs UTF-8 accepts."""
    return text if text.isascii() else text.encode(errors="replace").decode()
