"""Errors, dtypes and arrays in this process."""
