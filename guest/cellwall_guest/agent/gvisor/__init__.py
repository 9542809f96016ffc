"""What the agent does only in gVisor."""
