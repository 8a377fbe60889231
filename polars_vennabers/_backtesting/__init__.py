"""Fits and predictions as they would have run in the past."""
