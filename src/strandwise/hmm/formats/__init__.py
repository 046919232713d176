"""File formats: HMMER3 models, multiple alignments and hit tables."""
