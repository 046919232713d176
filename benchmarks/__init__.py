"""Benchmarks against peer programs. docs/performance.md gives the method and the results."""
