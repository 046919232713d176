"""Reading and writing files: compression, atomic replacement and images."""

# The codec error handler for all text. Bytes that are not UTF-8, as in a Latin-1 header, pass from
# input to output unchanged.
ENCODING_ERRORS = "surrogateescape"
COMPRESSION_SUFFIXES = (".gz", ".bgz", ".bz2", ".xz", ".zst")
