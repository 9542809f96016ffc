"""The sandbox's first process. It mounts the files, starts the kernel and serves the host.

It needs only the standard library and pyzmq. It shares only `protocol` and `linux` with `kernel`.

An ordinary user can map only one user id into gVisor, so shared files belong to its id 0. The kernel runs as
that id, inside a user namespace that shows it as 1000, in a chroot, with no capabilities. It therefore owns
its inputs as an ordinary kernel does. The agent has another real id, which is not among an OCI image's
either, and its descriptors are hidden. In a microVM the kernel is Linux's user 1000, and the agent is root.
"""
