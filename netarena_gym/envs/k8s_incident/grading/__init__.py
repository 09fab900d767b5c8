"""Judging a state of the cluster: its failing checks, the causes that are left, and the changes."""
