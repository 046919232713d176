"""Host code: grammar compilation, memory planning, scheduling and kernel launches."""
