"""What the host does for a guest: it installs packages, and opens the gate."""
