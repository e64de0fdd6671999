"""The models of `grammar.revision` 1, with which the runs that release 0.1.0 stored parse and resume."""
