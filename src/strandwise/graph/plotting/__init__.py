"""Graph layout and rendering with Matplotlib."""
