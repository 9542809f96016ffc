"""Makes a written snapshot ready to become a checkpoint: its pages pooled, its files flushed and summed."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from cellwall.store.checkpoints.manifests import CheckpointFolder, CheckpointManifest, Kind, checksum_of
from cellwall.store.checkpoints.pools import Pool, paged_files
from cellwall.store.disk import sync_path

_LEAST_WHOLE = 512 << 20
_LITTLE_GAIN = 0.8


def finished(pool: Pool, draft: CheckpointFolder, manifest: CheckpointManifest) -> CheckpointManifest:
    """The manifest with its sizes and checksums. The caller holds the pool's lock."""
    return _with_checksums(draft, _paged(pool, draft, manifest))


def _paged(pool: Pool, draft: CheckpointFolder, manifest: CheckpointManifest) -> CheckpointManifest:
    from cellwall.store.pages.recipes import SUFFIX
    from cellwall.store.pages.writer import page_writer, share_left

    sizes = {path: path.stat().st_size for path in paged_files(draft.snapshot)}
    large, size = list(sizes), sum(sizes.values())
    # A sleep goes at the next wake, so nothing will share its pages. Where it has few to share itself,
    # as with a large heap of new numbers, a whole copy is hardly larger, and is twice as fast.
    is_brief = manifest.kind in (Kind.SLEEP, Kind.NAP) and size > _LEAST_WHOLE
    if not large or (
        is_brief and share_left(max(large, key=sizes.__getitem__), pool.over(manifest.base)) > _LITTLE_GAIN
    ):
        return replace(manifest, base=None, paged=0, added=0)
    with page_writer(*pool.over(manifest.base)) as writer:
        for path in large:
            writer.add(path).write(path.with_name(path.name + SUFFIX))
            path.rename(draft.path.with_name(f"{draft.path.name}-{path.name}"))
    return replace(manifest, paged=size, added=writer.added)


def _with_checksums(draft: CheckpointFolder, manifest: CheckpointManifest) -> CheckpointManifest:
    paths = [draft.session, *draft.snapshot.iterdir()]
    for path in paths:
        path.chmod(0o600)
    with ThreadPoolExecutor(len(paths) + 1) as threads:
        flushed = threads.map(sync_path, [*paths, draft.snapshot])
        files = {str(path.relative_to(draft.path)): checksum_of(path) for path in paths}
        list(flushed)
    return replace(manifest, files=files)
