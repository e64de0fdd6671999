"""The layers and word emissions of `grammar.revision` 1, which the runs of release 0.1.0 use."""
