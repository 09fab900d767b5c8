"""FRR on the routers of a lab. All but `lab` runs in the worker."""
