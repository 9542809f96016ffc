"""The part of Cellwall that runs inside the sandbox, and the codec that both sides share."""
