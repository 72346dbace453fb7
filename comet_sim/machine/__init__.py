"""Hardware expanded into instances, networks and routes."""
