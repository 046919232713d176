"""Generators of synthetic pangenome graphs and reads."""
