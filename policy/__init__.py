"""Whether a call is allowed, asks a person or is forbidden. Start at `decide.py`."""
