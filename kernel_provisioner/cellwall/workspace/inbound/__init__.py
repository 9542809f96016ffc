"""What a sandbox sees: the user's files with the pending changes over them, as a file system."""
