"""The host process that is the kernel to Jupyter, while the sandbox behind it sleeps or is replaced."""
