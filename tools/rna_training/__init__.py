"""Fits the default RNA energy model. docs/rna-model.md describes the method."""
