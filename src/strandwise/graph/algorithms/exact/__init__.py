"""The score pass of the exact method, and its schedule."""
