"""The public functions: each validates its options, runs an algorithm and wraps the results."""
