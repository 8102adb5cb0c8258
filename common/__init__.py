"""The few things that every layer shares."""
