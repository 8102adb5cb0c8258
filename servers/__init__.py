"""The three servers, and what they share: the page, request schemas and serialisation."""
