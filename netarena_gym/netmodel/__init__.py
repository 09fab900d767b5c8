"""Networks as pure data: addresses, topology, settings, flows, and a simulator of what Linux does with them."""
