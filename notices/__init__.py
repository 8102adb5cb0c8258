"""Tells a person that a request waits, through Apprise."""
