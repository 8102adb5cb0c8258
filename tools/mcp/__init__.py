"""The tools of MCP servers. Start at `tools.py`."""
