"""Healthy applications: generated ones, and the Online Boutique's shape."""
