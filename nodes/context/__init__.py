"""What the model sees, and when it must stop."""
