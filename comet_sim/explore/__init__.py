"""Building, checking, searching and sweeping mappings."""
