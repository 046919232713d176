"""Heuristic alignment: minimizer seeds, chaining, and X-drop extension."""
