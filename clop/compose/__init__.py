"""Objects made of other objects."""
