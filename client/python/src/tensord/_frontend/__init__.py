"""Arrays and sessions, as users hold them."""
