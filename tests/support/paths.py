"""Where things are in the repository, for tests at any depth."""

from pathlib import Path

ROOT = Path(__file__).parents[2]
MCP_SERVER = Path(__file__).with_name("mcp_server.py")
