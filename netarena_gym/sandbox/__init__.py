"""Confined workers, and the shell in which untrusted commands run."""
