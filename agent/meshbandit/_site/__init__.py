"""One site: its logic in ``core``, which does no I/O, and the event loop in ``runtime``."""
