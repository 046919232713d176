"""Suboptimal structures, enumerated from the matrices of one minimum free energy fold."""
