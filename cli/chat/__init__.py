"""Talking with a person: the chat, its input line, and asking about requests."""
