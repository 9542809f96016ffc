"""Where things are inside the sandbox. The host builds images and mounts to match."""

from cellwall_guest.protocol import places

UID = 1000
USER = "sandbox"
HOSTNAME = "sandbox"

# As the kernel sees them.
WORKSPACE, START, HAS_IMAGE = places.WORKSPACE, places.START, places.HAS_IMAGE
HOME = f"/home/{USER}"
SOCKETS = "/run/cellwall"
VARIABLES = f"{SOCKETS}/variables.json"  # The interpreter's, for shell commands.
ASKING = f"{SOCKETS}/asking.json"  # There if cells may ask; see `kernel.asking`.
WHEELHOUSE = "/wheelhouse"
MODELS_WORKSPACE = "/mnt/data"  # Where language models have learnt to write. It leads to WORKSPACE.
PROGRAM = "/opt/cellwall"  # The guest's own code. With an image, all that Cellwall adds to it: its kit.
AUTHORITIES = "/run/gate/authorities.pem"  # Whom TLS clients trust.
OWN_AUTHORITY = "/run/gate/own.pem"  # The gate's, if there are secrets.
SEALED_AUTHORITIES = f"{PROGRAM}/authorities.pem"
PACKAGES = "/run/packages/site"  # What was installed since sealing. It leads to one of the host's sets.
# Code that puts those ahead of the others, as a Python starts.
PACKAGES_FIRST = (
    f"{PACKAGES!r} not in sys.path and (sys.path.insert(next(n for n, each in enumerate(sys.path) "
    f"if each.endswith('-packages')), {PACKAGES!r}), site.addsitedir({PACKAGES!r}))"
)
SETS = "/run/packages/sets"
FOR_PREFIX, FOR_ROOT = ".prefix", ".root"  # Folders of a set, whose files belong in sys.prefix and in /.
OFFERED = "/run/offered"  # Last on PATH: a stand-in that asks, for each program of the host's.
UPLOAD_PREFIX = ".cellwall-upload-"  # Of a file that is still arriving.

# As the agent sees them. The kernel's root is VIEW, so the rest is out of its reach.
PRIVATE = "/.cellwall"
VIEW = f"{PRIVATE}/view"
INPUTS = f"{PRIVATE}/inputs"
MOUNTS = f"{PRIVATE}/mounts"
DISK = f"{PRIVATE}/disk"
LAYER = f"{DISK}/layer"

# The host's tree holds the project, with its pending changes, and each granted folder. Where the host cannot
# serve it at TREE, it is carried as a part of INPUTS. Guests of earlier releases read it under MOUNTS.
TREE = f"{PRIVATE}/tree"
LIVE, LINKED = "live", ".cellwall-shared"
PROJECT = "project"  # Its name in the tree.
HELD, HELD_PLACE = "held", "/run/held"  # In the tree, and as the kernel sees it; see `kernel.holding`.
UNMOUNTED = "/run/granted"  # The whole tree, read-only: the way to a folder that has no mount of its own yet.
HELD_FOLDER, HELD_MARKS = "folder", ("low", "high")
PACKAGE_SETS, STAND_INS = "packages", "offered"  # Under MOUNTS.

# Mounted over at run time, so an image can keep nothing beneath them.
RESERVED = (WORKSPACE, HOME, WHEELHOUSE, PRIVATE, "/tmp", "/var/tmp", "/run", "/dev", "/proc", "/sys")
