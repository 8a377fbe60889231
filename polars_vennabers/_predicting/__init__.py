"""From calibrators and new scores to results."""
