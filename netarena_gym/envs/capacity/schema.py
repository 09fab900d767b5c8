"""The part of MALT (Mogul et al., NSDI 2020) that describes a Jupiter fabric.

A "kind" here is a MALT entity kind, which is the type of a node, and not a kind of task.
"""

JUPITER = "EK_JUPITER"
SUPERBLOCK = "EK_SUPERBLOCK"
AGG_BLOCK = "EK_AGG_BLOCK"
SPINE_BLOCK = "EK_SPINEBLOCK"
SWITCH = "EK_PACKET_SWITCH"
PORT = "EK_PORT"
RACK = "EK_RACK"
CHASSIS = "EK_CHASSIS"
DOMAIN = "EK_CONTROL_DOMAIN"
CONTROL_POINT = "EK_CONTROL_POINT"

KINDS = (JUPITER, SUPERBLOCK, AGG_BLOCK, SPINE_BLOCK, SWITCH, PORT, RACK, CHASSIS, DOMAIN, CONTROL_POINT)
"""Every kind of entity. A node's kinds are kept in this order, and the first is its role."""
BLOCKS = (AGG_BLOCK, SPINE_BLOCK)
DEVICE = (SWITCH, CHASSIS, CONTROL_POINT)
"""The kinds that may share a name, and so a node."""
GROUPINGS = (RACK, DOMAIN)
"""The kinds that group switches beside the fabric's tree. Nothing contains them."""

CONTAINS = "RK_CONTAINS"
CONTROLS = "RK_CONTROLS"
RELATIONS = (CONTAINS, CONTROLS)

MAY_CONTAIN = {
    JUPITER: (SUPERBLOCK, SPINE_BLOCK),
    SUPERBLOCK: (AGG_BLOCK,),
    AGG_BLOCK: (SWITCH,),
    SPINE_BLOCK: (SWITCH,),
    SWITCH: (PORT,),
    RACK: (CHASSIS,),
    CHASSIS: (SWITCH, CONTROL_POINT),
    DOMAIN: (CONTROL_POINT,),
}

CAPACITY = "physical_capacity_bps"
GBPS = 10**9
MAX_CAPACITY = 2**63 - 1
SPEEDS = tuple(speed * GBPS for speed in (10, 25, 40, 50, 100, 200, 400, 800))

MIN_NODES, MAX_NODES = 200, 55_000
MAX_CHANGES = 150_000
"""The most new or altered nodes and edges in one episode. It bounds the grader's time and memory."""
