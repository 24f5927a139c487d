"""What figures are made of: panels, legends, colours and kinds of marks."""
