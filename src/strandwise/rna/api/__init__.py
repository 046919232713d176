"""The public functions: each validates its arguments, runs an algorithm and wraps the results."""
