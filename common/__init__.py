"""The few things that every layer shares."""

from pathlib import Path

# The folder of the package `pawl`.
ROOT = Path(__file__).parents[1]
