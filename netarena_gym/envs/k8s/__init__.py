"""Repairing NetworkPolicies and Services with kubectl. Workers import through here, so it imports nothing."""
