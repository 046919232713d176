"""The energy model of PKNOTS 1.1 (Rivas and Eddy, 1999)."""
