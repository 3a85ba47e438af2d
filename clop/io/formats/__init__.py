"""Formats that declare what they hold. Each has a reader from a `Request` to `Contents`."""
