"""The default values that format version 1 writes into a task's JSON, and that a task's ID therefore depends on.

This file changes only when a class that it names is renamed.
"""

DEFAULTS_WRITTEN = {
    "Task": "format_version",
    "Address": "metric",
    "Qdisc": "bits_per_second burst",
    "Route": "via dev metric table kind",
    "PolicyRule": "source destination incoming action table",
    "FirewallRule": "chain position source destination incoming outgoing protocol port established "
    "to_address to_port nft_table",
    "Intent": "without port allowed published_address published_port masqueraded_as",
    "Step": "added removed",
    "ChangeRequest": "concerns running asked newcomers relieved drained detour renumbering steps",
    "DynamicRoutingTask": "transit",
    "FrrEdit": "witnesses flaps",
    "PrefixEntry": "ge le",
    "MapEntry": "action prefix_list community_list local_preference community",
    "Operation": "kind phrasing",
    "NewSwitch": "switch types parents",
    "Selection": "excluded floor",
    "ObjectEdit": "kind excised",
    "Expression": "values",
    "Selector": "match_labels match_expressions",
    "IpBlock": "excepted",
    "Peer": "ip_block namespace_selector pod_selector",
    "PolicyPort": "protocol port end_port",
    "Rule": "peers ports",
    "NetworkPolicy": "pod_selector ingress egress",
    "ContainerPort": "name protocol",
    "Workload": "labels ports image env owner",
    "ServicePort": "name protocol target_port",
    "Service": "selector ports headless",
    "Namespace": "labels",
    "Application": "services policies",
}
"""For each class, the fields that are written even at their default. So is any `type`, which tells classes apart."""
