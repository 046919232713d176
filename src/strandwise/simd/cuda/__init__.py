"""The CUDA back end: a vector is a warp, 128 bytes with one 32-bit word to a thread."""
