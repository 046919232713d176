"""One module for each sequence file format."""
