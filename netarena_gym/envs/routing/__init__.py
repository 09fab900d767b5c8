"""Routing repair: find and mend the faults hidden in a network of Linux routers and hosts."""
