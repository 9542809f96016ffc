"""Shows a name that a cell chose so that it can be read, and cannot pass for another."""

import re
import unicodedata

_WORD = re.compile(r"[^\x00-@\[-`{-\x7f]+")
_ODD_SPACE = re.compile(r"(?<=[ /]) | (?=/|$)")
# Their letters look like Latin's, so each is readable only in a word of its own.
_LIKE_LATIN = ("CYRILLIC", "GREEK", "ARMENIAN", "CHEROKEE", "COPTIC", "LISU", "CANADIAN", "TIFINAGH")
# Cyrillic, Greek and Armenian letters that cannot be told from Latin ones.
_TWINS = re.compile(
    "[\u0405\u0406\u0408\u0410\u0412\u0415\u041a\u041c-\u041e\u0420-\u0423\u0425\u0430\u0435\u043e"
    "\u0440\u0441\u0443\u0445\u0455\u0456\u0458\u04bb\u04c0\u04cf\u0501\u051a-\u051d\u0475\u04af"
    "\u0391\u0392\u0395-\u0397\u0399\u039a\u039c\u039d\u039f\u03a1\u03a4\u03a5\u03a7\u03b1\u03b9\u03bd"
    "\u03bf\u03c1\u03c5\u03f2\u03f3\u0566\u0570\u0578\u057d\u0581\u0585]+"
)
# Letters that are blank, or look like plain ones or like punctuation.
_DECEPTIVE = re.compile(
    "[\u0131\u01c0-\u01c3\u0237\u0250-\u02ff\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u1d00-\u1dbf"
    "\u3033\u3164\ua720-\ua7ff\ufe00-\ufe0f\uffa0\U000e0100-\U000e01ef]"
)
_RIGHT_TO_LEFT = ("R", "AL", "AN")
_ISOLATE, _END_ISOLATE, _LEFT_TO_RIGHT = "\u2068", "\u2069", "\u200e"


def _script(letter: str) -> str:
    return unicodedata.name(letter, "").partition(" ")[0]


def _is_plain(word: str) -> bool:
    """Whether it is letters alone, as people write them, with no look-alike among them."""
    if unicodedata.normalize("NFKC", word) != word or _DECEPTIVE.search(word) or _TWINS.fullmatch(word):
        return False
    if not word[0].isalpha() or any(unicodedata.category(each)[0] not in "LM" for each in word):
        return False
    scripts = {_script(each) for each in word}
    if scripts <= {"CHEROKEE", "LISU", "CANADIAN", "TIFINAGH", "COPTIC"} or "COMBINING" in scripts:
        return False
    return len(scripts) == 1 or scripts.isdisjoint(_LIKE_LATIN)


def _escaped(text: str) -> str:
    return text.encode("unicode_escape").decode()


def _word(word: str) -> str:
    if word.isascii() or not _is_plain(word):
        return _escaped(word)
    if any(unicodedata.bidirectional(each) in _RIGHT_TO_LEFT for each in word):
        return f"{_ISOLATE}{word}{_END_ISOLATE}{_LEFT_TO_RIGHT}"  # So it cannot turn its neighbours around.
    return word


def shown(subject: str) -> str:
    """Words in any script stay as they are. What could hide, or pass for something else, is escaped."""
    pieces = re.split(f"({_WORD.pattern})", subject)
    text = "".join(_word(each) if number % 2 else _escaped(each) for number, each in enumerate(pieces))
    return _ODD_SPACE.sub(r"\\x20", text)
