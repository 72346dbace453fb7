"""A simulation set beside COMET's estimate."""
