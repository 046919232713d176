"""Matplotlib figures: sequence logos and training curves."""
