"""One file format each, read into `spec` objects."""
