"""The standard's chapters, and NumPy's everyday functions."""
