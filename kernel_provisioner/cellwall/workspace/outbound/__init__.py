"""What leaves a sandbox: artifacts, exports, and changes that are applied to the user's files."""
