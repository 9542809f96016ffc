"""Sandboxes on a Ray cluster.

    supervisor ── Unix socket ── broker ── Ray ── actor ── gVisor backend
    backend, contact             broker, session,  actor, tenant,
                                 placement,        receiver, node
                                 shipping

The broker is the Ray driver for all of a user's supervisors, which never import Ray.

Neither the broker nor the actor parses what a sandbox writes. Starting a Ray worker takes longer than
starting a sandbox, so after each start Ray is made to prepare an idle one on that node.

A snapshot needs a processor with all the features of the one that saved it. So the template is made on the
node with the fewest, and again if a plainer one joins.
"""
