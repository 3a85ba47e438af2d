"""Objects that transform features."""
