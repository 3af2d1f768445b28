"""Finds slow paths: runs a small pipeline for each feature, and ranks them by rows per CPU-second."""
