"""The records and model files stored in a run directory."""
