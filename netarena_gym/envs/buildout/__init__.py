"""Network build-out: extending a live network on request, without disturbing it."""
