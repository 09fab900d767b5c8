"""Routing repair: find and fix the faults hidden in a network of Linux routers and hosts."""
