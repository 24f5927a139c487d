"""What is checked after every fit: residuals, wild values, and cells that dominate."""
