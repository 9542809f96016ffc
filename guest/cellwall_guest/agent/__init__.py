"""The sandbox's first process. It mounts the files, starts the kernel and serves the host."""
