"""Compiles a grammar to sequence-independent bytecode. See docs/rna-engine.md."""
