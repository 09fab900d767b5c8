"""The programs, scripts and files that a site's nodes have beyond those of routing."""

PACKAGES = {"conntrack": "conntrack", "curl": "curl", "getent": "libc-bin"}
BEHIND_THE_SCENES = {"dig": "bind9-dnsutils", "tcpdump": "tcpdump", "dnsmasq": "dnsmasq-base"}
BEHIND_THE_SCENES |= {"xtables-nft-multi": "iptables"}
IP6TABLES = ("ip6tables", "ip6tables-save", "ip6tables-restore")

# The worker sees `systemctl` start, and restarts dnsmasq itself. It lets the site's traffic run once tcpdump listens.
_SYSTEMCTL = """\
#!/bin/bash
case " $* " in *" restart "*|*" reload "*|*" start "*) exit 0;; esac
echo "Only 'systemctl restart dnsmasq' is supported here. 'journalctl' shows the logs." >&2; exit 1
"""
_JOURNALCTL = """\
#!/bin/bash
unit='*' count=30
while (($#)); do case $1 in -u|--unit) unit=${2%.service}; shift;; -n|--lines) count=$2; shift;; esac; shift; done
for log in /run/log/$unit.log; do
  [[ -s $log ]] || continue
  lines=()  # FRR complains of each jump of its virtual clock, and from version 10 of files that it has no need of.
  while IFS= read -r line; do
    [[ $line == *Starvation* || $line == *' MGMTD: '* || $line == *'for saving daemon state'* ]] || lines+=("$line")
  done < "$log"
  name=${log##*/}; found=1
  printf '%s\\n' "-- ${name%.log} --" "${lines[@]:(${#lines[@]} > count ? ${#lines[@]} - count : 0)}"
done
[[ $found ]] || echo "-- No entries. The units are firewall, frr and dnsmasq. --"
"""
_TCPDUMP = """\
#!/bin/bash
exec timeout --foreground --preserve-status -s INT 1 \\
  bash -c 'exec -a tcpdump /bin/tcpdump.real -n -l --immediate-mode -s 256 -B 4096 "$@"' tcpdump "$@"
"""
SCRIPTS = {
    "systemctl": _SYSTEMCTL,
    "service": _SYSTEMCTL,
    "journalctl": _JOURNALCTL,
    "tcpdump": _TCPDUMP,
    "dig": '#!/bin/bash\nexec /bin/dig.real +timeout=1 +tries=1 "$@"\n',
}
FILES = {
    "/etc/passwd": "root:x:0:0:root:/tmp:/bin/bash\nfrr:x:0:0::/:/bin/false\ntcpdump:x:0:0::/:/bin/false\n",
    "/etc/protocols": "ip 0 IP\nicmp 1 ICMP\ntcp 6 TCP\nudp 17 UDP\nipv6-icmp 58 IPv6-ICMP\nospf 89 OSPFIGP\n",
    "/etc/nsswitch.conf": "hosts: files dns\n",
    "/etc/.curlrc": "max-time = 1.5\nsilent\nshow-error\n",
}
ENVIRONMENT = {"CURL_HOME": "/etc"}
PROGRAMS = frozenset({*PACKAGES, *IP6TABLES, *SCRIPTS, "vtysh", "ping6", "nslookup"})
"""The words that tell a command from prose."""
