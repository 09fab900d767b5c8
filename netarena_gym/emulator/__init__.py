"""Networks of Linux namespaces, built by Mininet and probed with real packets."""
