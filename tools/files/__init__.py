"""Reading, searching and changing files. Start at `tools.py`."""
