"""Kustomize folders and Helm charts among a user's manifests."""

import socket

import pytest
import yaml

from netarena_gym import SetupError
from netarena_gym.envs.k8s.model.documents import ManifestError
from netarena_gym.envs.k8s.model.kustomize import Kustomization
from netarena_gym.envs.k8s.model.manifests import read_manifests
from tests.k8s.objects import admitting, lines, workload, write

FROM_WEB = admitting({"matchLabels": {"app": "web"}})
PORT_PATCH = [{"op": "replace", "path": "/spec/ingress/0/ports/0/port", "value": 6432}]
COMPONENT = {"apiVersion": "kustomize.config.k8s.io/v1alpha1", "kind": "Component"}


def kustomize(folder, name="kustomization.yaml", **fields):
    return write(folder / name, fields).parent


def base(folder, name="kustomization.yaml", **fields):
    write(folder / "all.yaml", workload("web"), workload("db"), FROM_WEB)
    return kustomize(folder, name, **{"resources": ["all.yaml"], **fields})


def overlay(folder, name, **fields):
    return kustomize(folder / "overlays" / name, resources=["../../base"], namespace=name, **fields)


def read(*paths):
    return lines(read_manifests(paths))


@pytest.mark.parametrize("name", ["kustomization.yaml", "kustomization.yml", "Kustomization"])
def test_a_kustomization_is_built_however_it_is_given(tmp_path, name):
    folder = base(tmp_path / "app", name, namespace="shop", namePrefix="my-")
    write(folder / "unlisted.yaml", workload("unlisted"))
    for paths in ([folder], [folder / name], [tmp_path], [folder / "all.yaml", folder / name], [folder, tmp_path]):
        assert read(*paths) == ["shop/my-web -> shop/my-db: TCP 5432"]


def test_the_only_overlay_is_the_reading_and_several_are_an_error(tmp_path):
    base(tmp_path / "base")
    prod = overlay(tmp_path, "prod", patches=[{"target": {"kind": "NetworkPolicy"}, "patch": yaml.dump(PORT_PATCH)}])
    assert read(tmp_path) == read(tmp_path / "base", prod) == ["prod/web -> prod/db: TCP 6432"]
    dev = overlay(tmp_path, "dev")
    for folder in (tmp_path, tmp_path / "overlays"):
        with pytest.raises(ManifestError, match=r"overlays/dev, .*overlays/prod: .*same base"):
            read(folder)
    assert read(dev, prod) == ["dev/web -> dev/db: TCP 5432", "prod/web -> prod/db: TCP 6432"]


def test_independent_kustomizations_components_and_plain_files_add_up(tmp_path, caplog):
    write(tmp_path / "locked" / "policy.yaml", FROM_WEB)
    kustomize(tmp_path / "locked", **COMPONENT, resources=["policy.yaml"])
    kustomize(tmp_path / "spare", **COMPONENT, namePrefix="spare-")
    for name in ("a", "b"):
        write(tmp_path / name / "db.yaml", workload("db"))
        kustomize(tmp_path / name, resources=["db.yaml"], components=["../locked"], namespace=name)
    write(tmp_path / "web.yaml", {**workload("web"), "metadata": {"name": "web", "namespace": "a"}})
    assert read(tmp_path) == ["a/web -> a/db: TCP 5432"]
    assert "spare: this Kustomize component is left out" in caplog.text


def test_generators_and_built_in_transformers_work(tmp_path):
    prefix = {"apiVersion": "builtin", "kind": "PrefixTransformer", "metadata": {"name": "p"}}
    prefix["fieldSpecs"] = [{"path": "metadata/name"}]
    write(tmp_path / "a@b.yaml", {**prefix, "prefix": "a-"})
    inline = yaml.dump({**prefix, "metadata": {"name": "q"}, "prefix": "b-"})
    generator = {"name": "c", "literals": ["URL=https://docs.invalid/"], "files": ["key=all.yaml"]}
    notes = {"path": "https://docs.invalid/"}
    base(tmp_path, transformers=["a@b.yaml"], configMapGenerator=[generator], commonAnnotations=notes)
    assert read(tmp_path) == ["a-web -> a-db: TCP 5432"]
    base(tmp_path, transformers=[inline])
    assert read(tmp_path) == ["b-web -> b-db: TCP 5432"]


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"resources": ["absent.yaml"]}, "Kustomize failed: accumulating resources.*absent.yaml"),
        ({"commonLabels": {"a": "b"}, "nonsense": 1}, 'Kustomize failed: [^#]*unknown field "nonsense"'),
        ({"resources": ["."]}, "includes itself"),
        ({"helmCharts": [{"name": "chart"}]}, r"kustomization.yaml:\d: Helm charts are not inflated"),
        ({"generators": ["apiVersion: builtin\nkind: HelmChartInflationGenerator"]}, "Helm charts are not inflated"),
        ({"transformers": ["apiVersion: my.invalid/v1\nkind: Mine"]}, "'Mine' is a plugin"),
    ],
)
def test_a_kustomization_that_cannot_be_built_is_refused_in_one_line(tmp_path, fields, message):
    with pytest.raises(ManifestError, match=message) as refusal:
        read(base(tmp_path, **fields))
    assert "\n" not in str(refusal.value)


@pytest.fixture
def url():
    """The address of a listener on loopback, to which nothing may connect."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        yield f"http://127.0.0.1:{listener.getsockname()[1]}/file.yaml"
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()


@pytest.mark.parametrize(
    "text",
    [
        *(f"{field}: [URL]" for field in ["resources", "Resources", "bases", "components", "crds", "configurations"]),
        *(f"{field}: [URL]" for field in ["transformers", "generators", "validators", "patchesStrategicMerge"]),
        *(f"{field}: [{{path: URL}}]" for field in ["patches", "patchesJson6902", "replacements"]),
        "openapi: {path: URL}",
        "configMapGenerator: [{name: a, files: [key=URL]}]",
        "secretGenerator: [{name: a, envs: [URL]}]",
        "transformers: ['{apiVersion: builtin, kind: PatchTransformer, metadata: {name: a}, path: URL}']",
    ],
)
def test_nothing_remote_is_fetched(tmp_path, url, text):
    kustomize(tmp_path / "base", **yaml.safe_load(text.replace("URL", url)))
    with pytest.raises(ManifestError, match=r"base/kustomization.yaml:\d.*is remote"):
        read(overlay(tmp_path, "prod"))


def test_a_url_that_is_patched_into_a_transformer_is_refused(tmp_path, url):
    write(tmp_path / "t" / "t.yaml", {"apiVersion": "builtin", "kind": "PatchTransformer", "metadata": {"name": "t"}})
    patch = yaml.dump([{"op": "add", "path": "/path", "value": url}])
    kustomize(tmp_path / "t", resources=["t.yaml"], patches=[{"target": {"name": "t"}, "patch": patch}])
    with pytest.raises(ManifestError, match="is remote"):
        read(base(tmp_path, transformers=["t"]))


@pytest.mark.parametrize("address", ["git@127.0.0.1:a/b.git", "ssh://127.0.0.1/a/b", "file:///a/b", "github.com/a/b"])
def test_a_git_address_is_refused_before_kubectl_is_looked_for(tmp_path, monkeypatch, address):
    monkeypatch.setenv("NETARENA_KUBECTL", str(tmp_path / "absent"))
    with pytest.raises(ManifestError, match="is remote"):
        read(base(tmp_path, resources=[address]))


def test_only_a_kustomization_needs_kubectl(tmp_path, monkeypatch):
    monkeypatch.setenv("NETARENA_CACHE", str(tmp_path / "empty"))
    monkeypatch.delenv("NETARENA_KUBECTL", raising=False)
    with pytest.raises(SetupError, match=r"needs kubectl\. Fix: netarena setup"):
        read(base(tmp_path))
    assert read(tmp_path / "all.yaml") == ["web -> db: TCP 5432"]


def test_a_base_that_is_reached_in_many_ways_is_scanned_once(tmp_path):
    for level in range(30):
        kustomize(tmp_path / str(level), resources=[f"../{level + 1}"] * 3)
    assert len(Kustomization(tmp_path / "0").bases) == 29


def test_a_mistake_in_the_output_names_its_line_there(tmp_path):
    write(tmp_path / "bad.yaml", admitting({}, port=70000))
    with pytest.raises(ManifestError, match=r"<kubectl kustomize .*>:10: spec.ingress.0.ports.0.port: 70000"):
        read(kustomize(tmp_path, resources=["bad.yaml"]))


def test_a_kustomization_under_another_name_is_not_skipped(tmp_path):
    base(tmp_path, "prod.yaml", apiVersion="kustomize.config.k8s.io/v1beta1", kind="Kustomization")
    with pytest.raises(ManifestError, match=r"prod.yaml:1: .*named kustomization.yaml"):
        read(tmp_path)


def test_a_helm_chart_is_refused_with_the_command_that_renders_it(tmp_path):
    chart = write(tmp_path / "shop" / "Chart.yaml", {"apiVersion": "v2", "name": "shop"})
    write(tmp_path / "shop" / "templates" / "web.yaml", workload("web"))
    for path in (tmp_path, chart.parent, chart):
        with pytest.raises(ManifestError, match=r"Helm chart: render it with `helm template \S+/shop`"):
            read(path)
