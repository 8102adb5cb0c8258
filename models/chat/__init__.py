"""`ChatModel`, the client for OpenAI-compatible servers. Start at `model.py`, then `exchange.py`."""
