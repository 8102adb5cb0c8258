"""`pawl serve`: the LangGraph HTTP API, over one `Agent`."""
