"""The public functions of the graph engine, one module each."""
