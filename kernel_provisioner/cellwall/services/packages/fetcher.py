"""The program that puts packages into the store: those that an order resolves to, or a guest's wheel."""

from pathlib import Path
from typing import Any

from cellwall.sandbox.job import serve
from cellwall.services.packages.orders import Order, Target, unavailable
from cellwall.services.packages.resolver import Resolver
from cellwall.services.packages.shelf import Shelf
from cellwall.store import packages
from cellwall.store.home import Home


def _work(home: Home, job: dict[str, Any], scratch: Path) -> list[str]:
    """Gives their keys."""
    shelf = Shelf(home, Target(**job["target"]), scratch)
    if "wheel" in job:
        return [shelf.put_file(Path(job["wheel"]), job["key"], packages.GUEST, job["direct_url"]).key]
    return [each.key for each in Resolver(shelf).resolve(Order(**job["order"]))]


if __name__ == "__main__":
    serve(_work, unavailable)
