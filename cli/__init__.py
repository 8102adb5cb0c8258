"""The terminal: draws events and sends decisions."""
