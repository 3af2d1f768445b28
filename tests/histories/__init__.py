"""Seeded histories of changing sources, runs and faults, checked against a model.

Each seed draws a pipeline, a store and a sequence of events. After each step the sink is compared with a model of the
source that knows nothing of Headrace: no row is lost, doubled or uncommitted, and an undisturbed run succeeds.
HEADRACE_TEST_HISTORIES=1000 plays that many seeds, and `=431,` plays that one again.
"""
