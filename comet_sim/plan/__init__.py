"""How a mapping is read: which tasks it asks for, on which instances, in which iterations."""
