"""The part of `numpy.lib` that libraries such as xarray look for in an array's namespace."""

from tensord.lib import stride_tricks

__all__ = ["stride_tricks"]
