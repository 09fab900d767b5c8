"""Kubernetes incidents: a ticket about a cluster whose Pods run, call one another and can be entered."""
