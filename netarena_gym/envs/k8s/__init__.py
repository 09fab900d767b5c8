"""The Kubernetes environment: repairing NetworkPolicies and Services with kubectl.

Sandboxed workers import their code through this package, so this file imports nothing.
"""
