"""What a guest reaches beyond its interpreter: the network, packages, commands, files and host functions."""
