"""What an estimator returns, how it prints, and how it is saved."""
