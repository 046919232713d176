"""Host code: training, decoding and search, with their buffers and kernel launches."""
