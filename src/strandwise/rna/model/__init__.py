"""Domain data: sequences to fold, pair tables, constraints and the energy models."""
