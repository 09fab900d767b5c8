"""Datacenter capacity planning: a request in words about a MALT topology, answered with Python."""
