"""Hardware expanded into instances, ports, links and routes, and the compute units' costs."""
