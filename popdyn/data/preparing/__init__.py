"""From tables to the data of a fit: joining them, doses and inputs, corrections and exclusions."""
