"""One algorithm a file. Each offers `ALGORITHM`, its scheme for every collective that it can do."""
