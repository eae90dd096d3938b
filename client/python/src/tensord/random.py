"""Pseudo-random arrays, made on the server. They are not fit for cryptography.

One seed gives the same numbers on any server, from any client. A seed is an integer, or an
integer array of rank 0.
"""

from tensord._functions.random import normal, uniform
from tensord._functions.sampling import choice, integers, permutation, shuffle

randint = integers  # NumPy's older name.

__all__ = ["choice", "integers", "normal", "permutation", "randint", "shuffle", "uniform"]
