format: 1
tuned: []
