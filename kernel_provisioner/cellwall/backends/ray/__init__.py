"""Sandboxes on a Ray cluster.

    supervisor ── Unix socket ── broker ── Ray ── actor ── gVisor backend
    backend, contact             broker, session,  actor, tenant,
                                 placement,        receiver, node
                                 shipping

The broker is the Ray driver for all of a user's supervisors, which never import Ray.
"""
