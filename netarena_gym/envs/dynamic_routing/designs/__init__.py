"""Healthy networks, one module for each family. Each fits any connected graph."""
