"""Scoring schemes, alignment modes and CIGARs, shared by `pair` and `graph`."""
