"""Ways to run a sandbox. Nothing above this package knows which one is in use."""
