"""Each module here is a group of the sweep, and has a function `probes()` that yields them."""
