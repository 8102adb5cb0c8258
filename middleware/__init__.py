"""Wrappers around the model call that Pawl itself uses."""
