"""Host code: scheduling, buffer sizes, statistics and kernel launches."""
