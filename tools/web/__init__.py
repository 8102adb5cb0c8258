"""Fetching and searching the web. Start at `tools.py`."""
