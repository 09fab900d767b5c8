"""Choosing the tasks that tell most about where an agent is weak."""
