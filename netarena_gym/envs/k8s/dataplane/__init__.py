"""Pods as network namespaces, with NetworkPolicies and Services enforced by nftables."""
