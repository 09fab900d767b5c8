"""The paths and files that the lab puts into its worker's file system for FRR."""

DAEMONS = "/usr/lib/frr"
VTYSH = "/bin/vtysh.real"
CLOCK_LIBRARY = "/usr/lib/libfaketime.so"
ACCOUNTS = {
    "/etc/passwd": "root:x:0:0:root:/tmp:/bin/bash\nfrr:x:0:0::/:/bin/false\n",
    "/etc/group": "root:x:0:\nfrr:x:0:\nfrrvty:x:0:root\n",
}
"""The account files, with the users and groups that FRR looks for. All map to the sandbox's only user."""
