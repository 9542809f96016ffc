"""A Dockerfile's words: its quotes, backslashes and variables, which are much like a shell's."""

import re
from collections.abc import Mapping

_VARIABLE = r"\$(?:(?P<bare>[A-Za-z_]\w*)|\{(?P<inner>(?:[^{}]|\{[^{}]*\})*)\})"
_OUTSIDE = re.compile(
    rf"""\\(?P<escaped>.)|'(?P<single>[^']*)'|"(?P<double>(?:[^"\\]|\\.)*)"|{_VARIABLE}|(?P<open>['"]|\$\{{)""",
    re.S,
)
_IN_DOUBLE = re.compile(rf'\\(?P<escaped>["$\\])|{_VARIABLE}')
_IN_HEREDOC = re.compile(rf"\\(?P<escaped>[$\\])|{_VARIABLE}")
_WORD = re.compile(r"""(?:\\.|'[^']*'|"(?:[^"\\]|\\.)*"|\$\{[^}]*\}|\S)+""", re.S)


def split(text: str) -> list[str]:
    """At the spaces outside quotes, which stay."""
    return _WORD.findall(text)


def _value(inner: str, variables: Mapping[str, str]) -> str:
    if not (found := re.fullmatch(r"(\w+)(?:(:?)([-+?])(.*))?", inner, re.S)):
        raise ValueError(f"${{{inner}}} is not supported")
    name, colon, operator, word = found.groups()
    is_set = bool(variables.get(name)) if colon else name in variables
    if operator == "?" and not is_set:
        raise ValueError(f"{name} is not set. {word}".strip(". "))
    if operator == "+":
        return expand(word, variables) if is_set else ""
    return expand(word, variables) if operator == "-" and not is_set else variables.get(name, "")


def _replaced(pattern: re.Pattern[str], text: str, variables: Mapping[str, str]) -> str:
    def one(found: re.Match[str]) -> str:
        kind = str(found.lastgroup)
        if kind == "open":
            raise ValueError(f"{found[0]} is not closed")
        if kind in ("bare", "inner"):
            return _value(found[kind], variables)
        return _replaced(_IN_DOUBLE, found[kind], variables) if kind == "double" else found[kind]

    return pattern.sub(one, text)


def expand(text: str, variables: Mapping[str, str]) -> str:
    """Raises ValueError."""
    return _replaced(_OUTSIDE, text, variables)


def expand_heredoc(text: str, variables: Mapping[str, str]) -> str:
    return _replaced(_IN_HEREDOC, text, variables)
