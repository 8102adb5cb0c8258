"""`pawl studio`: the graph under `langgraph dev`."""
