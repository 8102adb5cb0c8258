"""Commands, background jobs and their sandbox. Start at `tools.py`."""
