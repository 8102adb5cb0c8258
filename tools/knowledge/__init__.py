"""The knowledge base. Start at `base.py`."""

from .base import KnowledgeBase

__all__ = ["KnowledgeBase"]
