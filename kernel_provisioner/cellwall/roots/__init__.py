"""Reads OCI images, which are hostile, and merges their layers into disks. Nothing of them is run."""
