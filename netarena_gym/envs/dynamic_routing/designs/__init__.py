"""The designs of healthy networks, one module for each. Each can configure any connected graph."""
