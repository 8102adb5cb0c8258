"""Aegra loads a graph by its file's path, outside any package, so this import cannot be relative."""

from pawl.servers.cluster.graph import agent  # pyright: ignore[reportMissingImports]

__all__ = ["agent"]
