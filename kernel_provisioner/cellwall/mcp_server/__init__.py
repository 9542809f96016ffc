"""The MCP server. Its caller is a model, so no tool names a host path or widens what the flags allow."""
