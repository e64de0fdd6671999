"""Reading and writing files: atomic writes, text lines, JSON records and images."""
