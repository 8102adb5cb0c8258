"""What is done to a stored thread between runs: show, fork, undo, move."""
