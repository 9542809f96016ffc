"""Saved memory as compressed pages, each stored once.

A 64-bit hash only says where to look for a page, and the bytes are then compared, which is several times as
fast as a cryptographic hash. Compaction keeps every address, so no recipe is rewritten, a restore needs no
lock, and it takes 8 MiB of room at most.

Forks that start at the same time share one assembled snapshot, through hard links. A sleeping kernel of over
512 MiB stays one whole copy if pages would save under a fifth of it, which is faster.
"""
