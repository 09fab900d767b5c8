"""The designs of healthy networks, such as multi-area OSPF, one module for each. Each suits any connected graph."""
