"""Pure decisions about what may happen."""
