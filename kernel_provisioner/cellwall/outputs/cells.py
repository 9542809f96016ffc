"""The kinds of output that a cell shows. An Output widget holds the same kinds in its state."""

from typing import Any

from cellwall.outputs.allowance import Allowance
from cellwall.outputs.bundle import clean_bundle
from cellwall.outputs.message import as_int, as_text, as_texts
from cellwall.outputs.text import terminal_safe


def clean_cell_output(kind: str, content: dict[str, Any], allowance: Allowance) -> dict[str, Any] | None:
    match kind:
        case "stream":
            text = content.get("text")
            return {
                "name": "stderr" if content.get("name") == "stderr" else "stdout",
                "text": terminal_safe(text if isinstance(text, str) else "".join(as_texts(text))),
            }
        case "error":
            return clean_error(content)
        case "display_data":
            return clean_bundle(content, allowance)
        case "execute_result":
            return {
                **clean_bundle(content, allowance),
                "execution_count": as_int(content.get("execution_count")),
            }
    return None


def clean_error(content: dict[str, Any]) -> dict[str, Any]:
    return {
        "ename": terminal_safe(as_text(content.get("ename"), "Error")),
        "evalue": terminal_safe(as_text(content.get("evalue"))),
        "traceback": [terminal_safe(line) for line in as_texts(content.get("traceback"))],
    }
