"""The clop command."""
