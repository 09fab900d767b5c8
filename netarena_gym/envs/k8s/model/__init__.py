"""Kubernetes objects as plain data, and what their policies allow. Nothing here starts a process."""
