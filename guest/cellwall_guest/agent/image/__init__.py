"""The agent's part for a sandbox whose root is an OCI image."""
