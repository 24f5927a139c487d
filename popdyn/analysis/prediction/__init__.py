"""What a model or a fit says that cells do."""
