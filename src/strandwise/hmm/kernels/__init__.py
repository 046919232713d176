"""Compiled inner loops. The modules of `algorithms/` allocate their buffers and launch them."""
