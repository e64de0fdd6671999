"""Neural network modules that several model families share."""
