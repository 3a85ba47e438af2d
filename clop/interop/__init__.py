"""Adapters to and from scikit-learn."""
