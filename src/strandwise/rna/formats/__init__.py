"""Readers and writers for structure, constraint and reactivity files."""
