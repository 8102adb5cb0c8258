"""Draws events and text on a terminal or in a pipe."""
