"""Scoring schemes, sequences and results in the form that kernels and writers use."""
