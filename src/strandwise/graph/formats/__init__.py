"""Graph files: GFA and the three encodings of `.vg`."""
