"""Serves clients' requests: their queues, magics, one cell's run, and what is shown with it."""
