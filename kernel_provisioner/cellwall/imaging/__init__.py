"""Makes OCI images ready to start from: pulls or builds the root, and adds its kit. It runs as a program."""
