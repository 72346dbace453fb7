"""A PTO kernel as one thread for each rank."""
