"""From held-out rows to calibrators."""
