"""Finds the root that a reference names: in the store, or else where the reference says."""

from pathlib import Path

from cellwall.model import destinations
from cellwall.model.errors import ErrorCode, SandboxError
from cellwall.model.grants import NETWORK, READ
from cellwall.model.in_force import FixedPolicy
from cellwall.model.progress import Progress
from cellwall.model.roots import ARCHIVE, DIGEST, LAYOUT, split_file, unusable
from cellwall.model.rules import Restrictions
from cellwall.roots import registry
from cellwall.roots.disk import Bounds
from cellwall.roots.local import Importing, opener_of
from cellwall.store import roots
from cellwall.store.disk import locked, partial_folder
from cellwall.store.home import Home
from cellwall.store.roots import Name, Root


def bounds_of(policy: FixedPolicy) -> Bounds:
    return Bounds(policy.max_image_size, policy.max_image_files)


def _refuse_forbidden(reference: str, path: str, policy: FixedPolicy) -> None:
    forbidden, host = Restrictions(policy.rules), reference.partition("/")[0]
    if path:
        why = forbidden.withholds(str(Path(path).resolve())) and f"the policy forbids that {READ}"
    elif rule := forbidden.why_refused(NETWORK, host):
        why = rule
    else:
        why = destinations.why_never_opened(destinations.canonical(host), ()) or ""
    if why:
        raise SandboxError(ErrorCode.NOT_ALLOWED, f"The image {reference} cannot be fetched: {why}.")


def get_root(
    home: Home, reference: str, policy: FixedPolicy, progress: Progress, *, anew: bool = False
) -> Root:
    """With `anew`, a tag is resolved again. The caller holds the store's lock, shared."""
    if reference.startswith(DIGEST):
        if root := roots.open_root(home, reference):
            return root
        raise unusable(f"No one stored image has the digest {reference}. `cellwall images` lists them.")
    with locked(home.common.locks / f"root-{(key := roots.name_key(reference))}"):
        if not anew and (root := roots.named_root(home, key)):
            return root
        transport = next((each for each in (LAYOUT, ARCHIVE) if reference.startswith(each)), None)
        path, tag = split_file(reference.removeprefix(transport)) if transport else ("", "")
        watched = {LAYOUT: [f"{path}/index.json"], ARCHIVE: [path], None: []}[transport]
        files, bounds = {each: roots.state_of(each) for each in watched}, bounds_of(policy)
        try:
            _refuse_forbidden(reference, path, policy)
            with partial_folder(home) as scratch:
                if transport == LAYOUT:
                    root = Importing(home, scratch, bounds, progress).from_layout(opener_of(Path(path)), tag)
                elif transport == ARCHIVE:
                    root = Importing(home, scratch, bounds, progress).from_archive(Path(path), tag)
                else:
                    root = registry.pull(home, scratch, reference, bounds, progress)
        except (OSError, ValueError) as error:
            raise unusable(f"The image {reference} cannot be used: {error}.") from None
        except (LookupError, TypeError, AttributeError, RecursionError) as error:
            raise unusable(f"The image {reference} has a malformed manifest ({error!r:.200}).") from None
        roots.write_name(home, key, Name(reference, root.digest, files))
    return root
