"""The topology and its routers. Start at `loop.py`."""
