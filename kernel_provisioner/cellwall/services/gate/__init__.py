"""The gate: a process that connects to granted destinations, and the supervisor's end of it."""
