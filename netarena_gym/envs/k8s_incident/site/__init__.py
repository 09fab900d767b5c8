"""Composing a healthy cluster, and writing its documents."""
