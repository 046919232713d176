"""The Boltzmann ensemble of the default model, with H-type pseudoknots and kissing hairpins."""
