"""Objects that rank features by a score."""
