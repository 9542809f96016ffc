"""What the host and the guest agree on: frames, typed messages and paths."""
