"""The emulated control plane: a tenant of the shared API server, with stand-ins for the controllers."""
