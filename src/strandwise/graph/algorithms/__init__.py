"""Host code: scheduling, buffer sizes and kernel launches."""
