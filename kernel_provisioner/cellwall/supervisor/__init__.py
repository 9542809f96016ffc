"""The process that Jupyter takes for the kernel: its start, its ZeroMQ sockets and its control API."""
