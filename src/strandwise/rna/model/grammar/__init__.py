"""The notation in which an energy model states its recurrences, each once, as data."""
