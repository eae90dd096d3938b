"""Views of windows, under the name that NumPy has for them."""

from tensord._functions.reorientation import sliding_window_view

__all__ = ["sliding_window_view"]
