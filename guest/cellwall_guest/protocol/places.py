"""What depends on the sandbox's root. An image's kit has another version of this file."""

HAS_IMAGE = False
WORKSPACE = "/workspace"
START = WORKSPACE  # Where cells and commands begin, and a relative path starts.
