"""The compiled posterior, and the chains that sample it."""
