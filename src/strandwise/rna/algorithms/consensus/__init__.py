"""The consensus structure of an alignment, from its rows' energies and its covariation."""
