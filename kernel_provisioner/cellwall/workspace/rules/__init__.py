"""What is shared, what counts as code, and what a grant covers. Each is decided here, once."""
