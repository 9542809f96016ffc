"""Reads what a cell gave `pip install`. It is hostile, and only names and versions come out of it."""

import os
import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

from cellwall.model import requirements

MOST_IN_A_FILE = 256 * 1024
_MOST_FILES = 10
# These change nothing here, and notebooks are full of them.
_IDLE = """--quiet --verbose --user --system --no-cache-dir --no-cache --break-system-packages --no-input
    --disable-pip-version-check --no-warn-script-location --no-warn-conflicts --prefer-binary""".split()  # noqa: SIM905
_IDLE_WITH_VALUE = ("--progress-bar", "--root-user-action")
_FILE_OPTION = re.compile(r"(?:-([qvU]*)r|--requirements?(?:=|$))(.*)", re.S)


@dataclass
class Wanted:
    requirements: list[str] = field(default_factory=list)
    upgrade: bool = False


class Reader:
    def __init__(self, read: Callable[[str], Awaitable[bytes]], python: str) -> None:
        """`read` gives a file of the guest's. `python` is the full release, for markers."""
        self._read = read
        self._markers = {"python_full_version": python, "python_version": python.rpartition(".")[0]}
        self._wanted = Wanted()
        self._files = 0

    async def wanted(self, arguments: list[str]) -> Wanted:
        """Raises ValueError."""
        if not arguments:
            raise ValueError("Name a package, as in `%pip install tabulate`")
        await self._take(arguments, "")
        self._wanted.requirements = requirements.listed(self._wanted.requirements)
        return self._wanted

    async def _take(self, arguments: list[str], folder: str) -> None:
        words = iter(arguments)
        for word in words:
            if found := _FILE_OPTION.fullmatch(word):
                self._wanted.upgrade |= "U" in (found[1] or "")
                await self._take_file(os.path.join(folder, found[2] or next(words, "")))
            elif word == "--upgrade" or re.fullmatch(r"-[qvU]+", word):
                self._wanted.upgrade |= word == "--upgrade" or "U" in word
            elif word in _IDLE_WITH_VALUE:
                next(words, None)
            elif word.startswith("-") and word.partition("=")[0] not in (*_IDLE, *_IDLE_WITH_VALUE):
                raise ValueError(
                    f"A cell cannot pass the option {ascii(word.partition('=')[0])[:60]}. It can give names, "
                    "versions, -r FILE and --upgrade; the index is the one that the host is set to use"
                )
            elif not word.startswith("-"):
                self._add(word)

    def _add(self, text: str) -> None:
        requirement = requirements.parse(text)
        if requirement.marker is None or requirement.marker.evaluate(self._markers):
            self._wanted.requirements.append(requirements.written(requirement))
        if len(self._wanted.requirements) > requirements.MOST_AT_ONCE:
            raise ValueError(f"At most {requirements.MOST_AT_ONCE} packages can be named at once")

    async def _take_file(self, path: str) -> None:
        from charset_normalizer import from_bytes

        self._files += 1
        if self._files > _MOST_FILES:
            raise ValueError(f"At most {_MOST_FILES} requirements files are read; does one include itself?")
        if len(data := await self._read(path)) > MOST_IN_A_FILE:
            raise ValueError(f"{ascii(path)[:200]} is larger than {MOST_IN_A_FILE >> 10} KiB")
        if (text := from_bytes(data).best()) is None:
            raise ValueError(f"{ascii(path)[:200]} is not text")
        for line in re.sub(r"\\(\r\n?|\n)", " ", str(text)).splitlines():
            head, *options = re.split(r"(?:^|\s)(?=-)", re.sub(r"(^|\s)#.*", "", line).strip(), maxsplit=1)
            try:
                if head:
                    self._add(head)
                for each in options:
                    word, *value = each.split(maxsplit=1)
                    await self._take([word, *(part.strip("\"'") for part in value)], os.path.dirname(path))
            except ValueError as error:
                raise ValueError(f"In {ascii(path)[:200]}: {error}") from None
