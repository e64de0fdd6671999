"""The stages of a run, and the executors that run their tasks."""
