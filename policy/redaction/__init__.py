"""Finds and hides secrets and personal data."""
