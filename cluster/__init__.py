"""The same graph and page on many machines. Aegra queues the runs; this package says who may run what."""
