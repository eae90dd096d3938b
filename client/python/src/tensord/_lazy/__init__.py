"""Deferred steps, their types, and when they are sent."""
