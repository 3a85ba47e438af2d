"""Losses, cross-validation and comparisons."""
