"""Where things are inside the sandbox. The host builds images and mounts to match."""

UID = 1000
USER = "sandbox"
HOSTNAME = "sandbox"

# As the kernel sees them.
WORKSPACE = "/workspace"
HOME = f"/home/{USER}"
SOCKETS = "/run/cellwall"
VARIABLES = f"{SOCKETS}/variables.json"  # The interpreter's, for shell commands.
WHEELHOUSE = "/wheelhouse"
MODELS_WORKSPACE = "/mnt/data"  # Where language models have learnt to write. It leads to WORKSPACE.
PROGRAM = "/opt/cellwall"
AUTHORITIES = "/run/gate/authorities.pem"  # Whom TLS clients trust.
SEALED_AUTHORITIES = f"{PROGRAM}/authorities.pem"
PACKAGES = "/run/packages/site"  # What was installed since sealing. It leads to one of the host's sets.
UPLOAD_PREFIX = ".cellwall-upload-"  # Of a file that is still arriving.

# As the agent sees them. The kernel's root is VIEW, so the rest is out of its reach.
PRIVATE = "/.cellwall"
VIEW = f"{PRIVATE}/view"
INPUTS = f"{PRIVATE}/inputs"
MOUNTS = f"{PRIVATE}/mounts"
DISK = f"{PRIVATE}/disk"
LAYER = f"{DISK}/layer"

# The shared tree holds the project and each granted folder. The host serves it live, under MOUNTS, or
# where it cannot, as a part of INPUTS.
LIVE, LINKED = "live", ".cellwall-shared"
PROJECT = "project"  # Its name in the shared tree.
PACKAGE_SETS = "packages"  # Under MOUNTS.

# Mounted over at run time, so an image can keep nothing beneath them.
RESERVED = (WORKSPACE, HOME, WHEELHOUSE, PRIVATE, "/tmp", "/var/tmp", "/run", "/dev", "/proc", "/sys")
