"""Users' files: ``files`` opens any format, and ``tables`` makes sense of the rows."""
