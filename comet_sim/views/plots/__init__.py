"""Results as static pictures."""
