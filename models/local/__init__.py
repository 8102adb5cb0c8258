"""The embedded model: its files and its llama.cpp server."""
