"""Running FRR's daemons on the routers of a lab. Every module but `lab` runs in the worker."""
