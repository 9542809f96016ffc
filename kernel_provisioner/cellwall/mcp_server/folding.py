"""Shortens output to what a person would read, since a model pays for each character. No I/O."""

import re
from itertools import groupby

# Each frame of IPython's traceback begins a paragraph like this.
_FRAME = re.compile(r"(?m)^(?=(?:File \S.*:\d+|Cell In ?\[\d*\], line \d+)(?:, in |$))")
_OF_A_LIBRARY = re.compile(r"File (?:<frozen |\S*(?:/(?:site|dist)-packages/|/lib/python3|/run/cellwall/))")
# After a frame's source comes the exception, at the start of a line.
_AFTER_SOURCE = re.compile(r"\n\n(?=[A-Za-z_])")


def as_on_a_terminal(text: str) -> str:
    """What follows a carriage return is written over the start of its line."""
    lines = text.split("\n")
    for number, line in enumerate(lines):
        if "\r" in line:
            pieces, shown = line.split("\r"), ""
            for piece in reversed(pieces):
                shown += piece[len(shown) :]
            lines[number] = shown
    return "\n".join(lines)


def without_library_frames(traceback: str) -> str:
    """The cell's own frames and every exception's message stay. `traceback` has no colours."""
    parts: list[tuple[bool, str]] = []
    for paragraph in _FRAME.split(traceback):
        frame, *rest = _AFTER_SOURCE.split(paragraph, 1)
        if _OF_A_LIBRARY.match(paragraph):
            parts += [(True, frame), *((False, each) for each in rest)]
        else:
            parts.append((False, paragraph))
    text = ""
    for is_librarys, group in groupby(parts, key=lambda part: part[0]):
        texts = [each for _, each in group]
        if is_librarys:
            last = texts[-1].partition("\n")[0].partition("(")[0].removeprefix("File ")
            text += f"[{len(texts)} library frames, ending at {last.rpartition('-packages/')[2]}]\n"
        else:
            text += "".join(texts)
    return text
