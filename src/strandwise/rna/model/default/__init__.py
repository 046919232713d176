"""The default energy model: Turner-style loops with Dirks-Pierce-style pseudoknots."""
