"""A digest of what a cell showed, to tell whether a second run shows the same. No I/O."""

import json
import re
from collections.abc import Mapping
from typing import Any

from xxhash import xxh3_64

# Where an object lies in memory says nothing of its value.
_ADDRESS = re.compile(r" at 0x[0-9a-f]+")


class Fingerprint:
    """Streams are cut into messages by the clock, so each is taken as one text, apart from the rest."""

    def __init__(self) -> None:
        self._parts = {name: xxh3_64() for name in ("stdout", "stderr", "rest")}

    def add(self, msg_type: str, content: Mapping[str, Any]) -> None:
        match msg_type:
            case "stream":
                part = "stderr" if content.get("name") == "stderr" else "stdout"
                text = str(content.get("text"))
            case "display_data" | "update_display_data" | "execute_result":
                part, text = "rest", json.dumps(content.get("data"))
            case "error":
                part, text = "rest", json.dumps([content.get("ename"), content.get("evalue")])
            case _:
                return
        self._parts[part].update(_ADDRESS.sub("", text).encode(errors="replace"))

    @property
    def value(self) -> int:
        return hash(tuple(each.intdigest() for each in self._parts.values()))
