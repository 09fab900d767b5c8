"""Repair of OSPF and BGP on FRR's daemons."""
