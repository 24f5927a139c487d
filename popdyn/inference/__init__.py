"""The numerical methods that estimators and analyses share."""
