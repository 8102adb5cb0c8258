"""`pawl worker`: the graph under Aegra, on Postgres and Redis."""
