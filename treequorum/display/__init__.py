"""Tables and progress output for a terminal."""
