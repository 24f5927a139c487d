"""From a model's expressions to machine code, cached on disk."""
