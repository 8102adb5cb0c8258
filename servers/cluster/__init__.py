"""`pawl worker`: the graph under Aegra, on Postgres and Redis."""

# Aegra imports the graph by itself, so `launch.py` passes the worker's options to `graph.py` in this variable.
SETUP_VARIABLE = "PAWL_WORKER_SETUP"
