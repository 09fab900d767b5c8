"""An environment of your own. Run this file to hold it to the contract, or evaluate an agent on it:

NETARENA_PLUGINS=envs/dmz.py netarena eval Example/Dmz-v0 --agent oracle --out run
"""

from typing import ClassVar

import gymnasium as gym

from netarena_gym.extend import Scenario, ScenarioEnv, check


class Dmz(ScenarioEnv):
    """Repair the firewall between an office, a web tier and a database."""

    kinds: ClassVar = {
        "web_closed": "The rule that lets the office reach the web servers is missing.",
        "wrong_client": "The database admits only the first web server.",
        "database_exposed": "A rule lets the office reach the database.",
        "branch_lost": "The firewall has no route to the branch.",
    }

    def draw(self, scenario: Scenario) -> None:
        rng = scenario.rng
        scenario.story = "The office and a branch use web servers, and only those may use the database."

        # The cabling. Its sizes and ports vary, so that there are tasks for both splits.
        blocks = rng.sample(range(1, 255), 4)
        office, branch, dmz, vault = (f"10.{block}.0.0/24" for block in blocks)
        servers = [f"web{number}" for number in range(1, rng.randint(2, 3) + 1)]
        scenario.subnet("office", office, "r0", [f"pc{number}" for number in range(1, rng.randint(1, 3) + 1)])
        scenario.subnet("dmz", dmz, "r0", servers)
        scenario.subnet("vault", vault, "r0", ["db"])
        scenario.subnet("branch", branch, "r1", ["till"])
        uplink = scenario.link("r0", "r1")
        scenario.look_only("db")

        # What is meant to work, and what must not: without the second, flushing the firewall would be a repair.
        web, sql = rng.choice([80, 443, 8080, 8443]), rng.choice([1433, 3306, 5432])
        scenario.must_work("office", "branch")
        scenario.must_work("dmz", "db", f"tcp/{sql}")
        for clients in ("office", "branch"):
            scenario.must_work(clients, "dmz", f"tcp/{web}")
            scenario.must_block(clients, "dmz", "tcp/other")
            scenario.must_block(clients, "db", f"tcp/{sql}")
            scenario.must_block("dmz", clients)

        # The healthy rules, then what each kind does to them, and its repair.
        def allow(source: str, target: str, port: int) -> str:
            return f"FORWARD -s {source} -d {target} -p tcp --dport {port} -j ACCEPT"

        db = scenario.address("db")
        to_web, to_db, leak = allow(office, dmz, web), allow(dmz, db, sql), allow(office, db, sql)
        rules = [to_web, to_db, allow(branch, dmz, web), f"FORWARD -s {office} -d {branch} -j ACCEPT"]
        repairs = []
        if "web_closed" in scenario.kinds:
            rules.remove(to_web)
            repairs.append(f"r0: iptables -A {to_web}")
        if "wrong_client" in scenario.kinds:
            rules[rules.index(to_db)] = allow(scenario.address("web1"), db, sql)
            repairs.append(f"r0: iptables -A {to_db}")
        if "database_exposed" in scenario.kinds:
            rules.append(leak)
            repairs.append(f"r0: iptables -D {leak}")
        if "branch_lost" in scenario.kinds:
            scenario.prepare("r0", f"ip route del {branch}")
            repairs.append(f"r0: ip route add {branch} via {scenario.address('r1', uplink)}")

        rng.shuffle(rules)  # A rule's place must not give it away.
        rules.insert(0, "FORWARD -m conntrack --ctstate ESTABLISHED,RELATED -j ACCEPT")
        script = "\n".join(["*filter", ":FORWARD DROP", *(f"-A {rule}" for rule in rules), "COMMIT"])
        scenario.prepare("r0", f"iptables-restore <<EOF\n{script}\nEOF")

        # Models imitate the solution, so it looks before it repairs.
        scenario.solve("r0: ip link | grep alias\nr1: ip link | grep alias\ndb: ip -br addr")
        scenario.solve("r0: ip route\nr0: iptables -S")
        scenario.solve("\n".join(repairs))


gym.register("Example/Dmz-v0", Dmz, disable_env_checker=True)

if __name__ == "__main__":
    check("Example/Dmz-v0", episodes=3)
    print("Example/Dmz-v0 keeps the contract")
