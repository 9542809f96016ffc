"""Deletes artifacts on request."""

from collections.abc import Callable

from cellwall.store.checkpoints.checkpoints import Checkpoints
from cellwall.store.home import Home
from cellwall.store.notebooks.artifacts import Artifact, Artifacts


def delete_artifacts(home: Home, is_meant: Callable[[Artifact], bool]) -> list[Artifact]:
    """Gives the versions that went. Contents stay while another version or a checkpoint has them."""
    store = Artifacts(home)
    dropped = store.drop(is_meant)
    manifests, unreadable = Checkpoints(home).scan()
    needed = {each.sha256 for each in store.versions()}
    needed |= {digest for each in manifests if not each.gives_way for digest in each.artifacts}
    for digest in () if unreadable else {each.sha256 for each in dropped} - needed:
        (store.objects / digest).unlink(missing_ok=True)
    return dropped
