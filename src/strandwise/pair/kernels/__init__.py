"""The compiled code of `strandwise.pair`."""
