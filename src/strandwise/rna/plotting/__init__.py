"""Matplotlib diagrams. They take arrays, not result objects, so that results can display them."""
