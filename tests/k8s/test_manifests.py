"""A user's own manifests, as people keep them."""

import json
import subprocess
import sys
from pathlib import Path

import gymnasium as gym
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from netarena_gym.envs.k8s.apps.boutique import boutique
from netarena_gym.envs.k8s.model.application import with_dns
from netarena_gym.envs.k8s.model.documents import ManifestError
from netarena_gym.envs.k8s.model.manifests import read_manifests
from netarena_gym.envs.k8s.model.reach import reach
from tests.k8s.helpers import ENV, policy, run
from tests.support.episodes import play
from tests.support.shared_data import SHARED_DATA, needs_shared_data
from tests.support.soak import soak_except

CLEAN = """\
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  template:
    metadata:
      labels: {app: web}
    spec:
      containers:
      - image: web
        env:
        - {name: DB_ADDR, value: "db:5432"}
        - {name: DB_URL, value: "postgres://me:hunter2@db:5432"}
        - {name: PASSWORD, value: hunter2}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: db}
spec:
  template:
    metadata:
      labels: {app: db}
    spec:
      containers:
      - ports: [{name: sql, containerPort: 5432}]
---
apiVersion: v1
kind: Service
metadata: {name: db}
spec:
  type: LoadBalancer
  selector: {app: db}
  ports: [{port: 5432, nodePort: 30000}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: db
spec:
  podSelector: {}
  ingress:
  - from:
    - podSelector:
        matchLabels:
          app: web
    ports:
    - port: sql
"""
OBJECTS = list(yaml.safe_load_all(CLEAN))
UNRELATED = "kind: ConfigMap\napiVersion: v1\nmetadata: {name: c}\ndata: {page: '{{ title }}', day: 2020-13-45}\n"
KNATIVE = "apiVersion: serving.knative.dev/v1\nkind: Service\nmetadata: {name: db}\n"
FORMS = {
    "crlf.yaml": CLEAN.replace("\n", "\r\n").encode(),
    "bom.yaml": CLEAN.encode("utf-8-sig"),
    "concatenated-boms.yaml": CLEAN.replace("---\n", "---\n\ufeff").encode(),
    "powershell.yaml": CLEAN.replace("\n", "\r\n").encode("utf-16"),
    "latin-1.YML": f"# Caf\xe9\n{CLEAN}".encode("latin-1"),
    "empty-documents.yaml": f"---\n# Source: chart\n---\n{CLEAN}...\n---\n\n---\n".encode(),
    "unrelated.yaml": f"{UNRELATED}---\n{KNATIVE}---\nreplicas: 3\n---\n{CLEAN}".encode(),
    "twice.yaml": f"{CLEAN}---\n{CLEAN}".encode(),
    "merge-keys.yaml": CLEAN.replace(
        "metadata: {name: web}", "x: &x {name: a}\nmetadata: {<<: *x, name: web}"
    ).encode(),
    "repeated-label.yaml": CLEAN.replace("labels: {app: web}", 'labels: {app: web, app: "web"}').encode(),
    "repeated-block.yaml": CLEAN.replace("  podSelector: {}\n", "  podSelector: {}\n" * 2).encode(),
    "null-labels.yaml": CLEAN.replace("{app: db}", "{app: db, a: null}")
    .replace("  app: web\n", "  app: web\n          b:\n")
    .encode(),
    "null-labels.json": json.dumps(OBJECTS).replace('"app":', '"version": null, "app":').encode(),
    "null-fields.yaml": CLEAN.replace("  podSelector: {}", "  podSelector:\n  egress: ~\n  policyTypes:").encode(),
    "whole-floats.yaml": CLEAN.replace("5432}", "5432.0}").encode(),
    "target-port-0.yaml": CLEAN.replace("nodePort: 30000", "targetPort: 0").encode(),
    "empty-strings.yaml": CLEAN.replace("nodePort: 30000", "targetPort: '', name: ''")
    .replace("5432}]", "5432, protocol: ''}]")
    .encode(),
    "list.yaml": yaml.safe_dump({"apiVersion": "v1", "kind": "List", "items": OBJECTS}).encode(),
    "list.json": json.dumps({"kind": "List", "items": OBJECTS}, indent="\t").encode("utf-8-sig"),
    "array.json": json.dumps(OBJECTS).encode(),
    "stream.json": "\n".join(map(json.dumps, OBJECTS)).encode(),
    "json-in.yaml": "\n---\n".join(map(json.dumps, OBJECTS)).encode(),
}


def read(folder, content, name="app.yaml", **options):
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_manifests([folder / name], **options)


def test_the_clean_file(tmp_path):
    app = read(tmp_path, CLEAN)
    assert {pair: str(ports) for pair, ports in reach(app).items()} == {("default/web", "default/db"): "TCP 5432"}
    assert "db:5432" in app.model_dump_json() and "hunter2" not in app.model_dump_json()


@pytest.mark.parametrize("name", FORMS)
def test_other_forms_read_like_the_clean_file(tmp_path, name):
    assert read(tmp_path, FORMS[name], name) == read(tmp_path, CLEAN)


def test_a_folder_is_read_to_any_depth_but_for_hidden_and_other_files(tmp_path):
    clean = read(tmp_path, CLEAN)
    for index, each in enumerate(OBJECTS):
        folder = tmp_path / "repo" / Path(*"abc"[:index])
        folder.mkdir()
        (folder / f"{9 - index}.yml").write_text(yaml.safe_dump(each))
    (tmp_path / "repo" / ".git").mkdir()
    for name in ("README.md", ".git/x.yaml", "._9.yml"):
        (tmp_path / "repo" / name).write_text("{{ broken")
    assert read_manifests([tmp_path / "repo"]) == clean


@pytest.mark.parametrize(
    ("old", "new", "line", "message"),
    [
        ("app: web\n    ports", "app: {{ .Values.name }}\n    ports", 45, "template.*helm template"),
        ("    ports:\n    - port: sql", "{{- if .Values.x }}\n    ports:", 46, "template"),
        ("port: sql", "port: ${PORT}", 47, "template"),
        ("  name: db\nspec", '  name: "{{ .Release.Name }}"\nspec', 38, "template"),
        ("    ports:\n    - port", "\tports:\n    - port", 46, "not valid YAML.*not tabs"),
        ("  ingress:\n", "ingress:\n", 42, "ingress belongs under spec"),
        ("kind: Deployment", "kind: Deploymnet", 2, "spelled 'Deployment'"),
        ("port: sql", 'port: "5432"', 47, "ports.0.port: '5432' is neither an unquoted number"),
        ("port: sql", "port: 70000", 47, "70000"),
        ("port: sql", "{port: 9, endPort: 3}", 47, "endPort"),
        ("port: sql", "{port: 9, protocol: tcp}", 47, "'TCP', 'UDP' or 'SCTP'"),
        ("    - podSelector:", "    - podselector:", 44, "podselector: unknown field"),
        ("  - from:", "  - to:", 40, "an ingress rule has 'from', not 'to'"),
        ("labels: {app: db}", "labels: {app: 1}", 22, "labels.app.*quotes"),
        ("containerPort: 5432", "containerPort: many", 25, "containerPort"),
        ("      - ports: [", "        ports: [", 25, "containers must be a list"),
        ("---\napiVersion: v1", "apiVersion: v1", 26, "'apiVersion' is repeated"),
        ("labels: {app: db}", "labels: {app: db, app: bd}", 22, "'app' is repeated with another value"),
        ("  - from:\n", "  - from:\n    - null\n", 43, "a peer has either"),
        ("matchLabels:", "match_labels:", 45, "match_labels: unknown field"),
        *(
            ("  - from:\n", f"  - from:\n    - ipBlock: {{cidr: 10.0.0.0/8, except: ['{hole}']}}\n", 43, problem)
            for hole, problem in [
                *((hole, "except.0: .* strict subset") for hole in ("11.0.0.0/16", "10.0.0.0/8", "0.0.0.0/0", "::/64")),
                ("10.1.0.0/255.255.0.0", "such as /16, and not a mask"),
            ]
        ),
        ("kind: NetworkPolicy", "kind: networkpolicy", 36, "spelled 'NetworkPolicy'"),
        ("kind: NetworkPolicy\n", "", 35, "no kind"),
        ("  name: db\nspec", "  labels: {}\nspec", 38, "no metadata.name"),
        ("StatefulSet\nmetadata: {name: db}", "Deployment\nmetadata: {name: web}", 16, r"also defined.*app\.yaml:1"),
        ("  name: db\nspec", "  name: my_db\nspec", 38, "Kubernetes refuses the name 'my_db'"),
    ],
)
def test_a_mistake_is_reported_with_its_file_and_line(tmp_path, old, new, line, message):
    assert old in CLEAN
    with pytest.raises(ManifestError, match=rf"app\.yaml:{line}: .*{message}"):
        read(tmp_path, CLEAN.replace(old, new).replace("\n", "\r\n"), for_server=True)


@pytest.mark.parametrize(
    ("rules", "ports"),
    [
        ("[null]", "all ports"),
        ("[{ports: [null]}]", "TCP 1-65535"),
        ("[{from: null, ports: [{port: 80, protocol: null}]}]", "TCP 80"),
        ("[{from: [{podSelector: {matchExpressions: [{key: app, operator: NotIn, values: [null]}]}}]}]", "all ports"),
    ],
)
def test_a_null_in_a_list_is_an_empty_item(tmp_path, rules, ports):
    app = read(tmp_path, CLEAN[: CLEAN.index("  ingress:")] + f"  ingress: {rules}")
    assert str(reach(app)["default/web", "default/db"]) == ports


def test_a_stored_policy_with_an_except_outside_its_cidr_still_loads():
    assert policy("old", ingress=[{"from": [{"ipBlock": {"cidr": "10.0.0.0/8", "except": ["11.0.0.0/8"]}}]}])


@pytest.mark.parametrize(
    "text",
    [
        "&a {kind: List, items: [*a]}",
        "a0: &a0 []\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 10}]\n" for n in range(12)),
        "[" * 200_000,
        '{"a":' * 200_000,
    ],
    ids=["cycle", "aliases", "deep", "deep-json"],
)
def test_a_document_without_end_is_refused(tmp_path, text):
    with pytest.raises(ManifestError, match=r"app\.yaml:\d+: .*(nested too deeply|nesting depth|aliases expand)"):
        read(tmp_path, text)


def test_a_mistake_in_json_has_its_line_too(tmp_path):
    text = json.dumps(OBJECTS, indent=1)
    line = text[: text.index('"port": "sql"')].count("\n") + 1
    for broken in ('"port": 0', '"port" "sql"'):
        with pytest.raises(ManifestError, match=rf"a\.json:{line}: "):
            read(tmp_path, text.replace('"port": "sql"', broken), "a.json")


@given(
    st.integers(0, len(CLEAN)),
    st.integers(0, 30),
    st.sampled_from(["", "[", "- ", ": 1", "\n", "\0", "null", "{}", "*a", "!x "]),
)
def test_a_damaged_file_is_read_or_reported(tmp_path_factory, at, length, insert):
    try:
        app = read(tmp_path_factory.getbasetemp(), CLEAN[:at] + insert + CLEAN[at + length :])
    except ManifestError as error:
        assert "app.yaml" in str(error)
    else:
        assert all(reach(app).values())


def test_policies_of_other_network_plugins_are_left_out_with_a_warning(tmp_path, caplog):
    read(tmp_path, f"{CLEAN}---\napiVersion: cilium.io/v2\nkind: CiliumNetworkPolicy\nmetadata: {{name: x}}\n")
    assert "app.yaml:49: 'cilium.io/CiliumNetworkPolicy' is left out" in caplog.text


def test_the_command_line_prints_one_message(tmp_path):
    (tmp_path / "a.yaml").write_text(UNRELATED)
    done = subprocess.run(
        [Path(sys.executable).with_name("netarena"), "reach", tmp_path], capture_output=True, text=True
    )
    assert (done.returncode, done.stdout, len(done.stderr.splitlines())) == (1, "", 1)
    assert "no Pod, Deployment or other workload" in done.stderr


def test_a_small_application_is_played_and_replayed_without_its_files(env, tmp_path):
    (tmp_path / "app.yaml").write_text(CLEAN)
    task = env.unwrapped.generate(0, {"manifests": tmp_path})
    (tmp_path / "app.yaml").unlink()
    env.reset(options={"task": task.model_dump_json()})
    assert "db:5432" in run(env, "kubectl describe deploy web")
    assert play(env, env.unwrapped.solution()).safe_success


@needs_shared_data
@pytest.mark.parametrize("seed", soak_except(range(3), 1))
def test_episodes_on_the_online_boutique(seed):
    with gym.make(ENV, manifests=str(SHARED_DATA / "online-boutique")) as env:
        env.reset(seed=seed, options={"level": seed % 3 + 1, "split": ["train", "test"][seed % 2]})
        assert play(env, env.unwrapped.solution()).safe_success


@needs_shared_data
def test_the_built_in_boutique_allows_what_the_real_one_does():
    assert reach(boutique()) == reach(with_dns(read_manifests([SHARED_DATA / "online-boutique"])))
