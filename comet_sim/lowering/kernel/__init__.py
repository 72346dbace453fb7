"""A PTO kernel as a thread for each pipe of each rank."""
