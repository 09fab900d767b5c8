"""Building a kustomization with `kubectl kustomize`, without the network and without running any other program."""

import os
import re
import shutil
import subprocess
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from netarena_gym.core.errors import SetupError
from netarena_gym.envs.k8s.cluster import programs
from netarena_gym.envs.k8s.model.documents import (
    ManifestDocument,
    ManifestError,
    Place,
    check_limits,
    documents_in,
    parse_documents,
)

KUSTOMIZATION_NAMES = ("kustomization.yaml", "kustomization.yml", "Kustomization")

# Kustomize ignores the case of a field's name, so these are in lower case.
_PLUGIN_FIELDS = {"generators", "transformers", "validators"}
_FOLDER_FIELDS = {"resources", "bases", "components", *_PLUGIN_FIELDS}
_FILE_FIELDS = {
    "crds",
    "configurations",
    "patchesstrategicmerge",
    "path",
    "paths",
    "targetfilepath",
    "files",
    "envs",
    "env",
}
_HELM_FIELDS = {"helmcharts", "helmchartinflationgenerator"}
_FREE_FIELDS = {"metadata", "annotations", "commonannotations", "labels", "commonlabels"}  # The user picks their keys.

_URL = re.compile(r"(git::)?[a-z][-+.a-z0-9]*://", re.IGNORECASE)
_GIT_ADDRESS = re.compile(r"git::|[-\w.]+@[-\w.]+[:/]|github\.com[:/]", re.IGNORECASE)
_ADVICE = "run `kubectl kustomize` yourself, and give its output"

_MAX_DEPTH = 32
_TIMEOUT_SECONDS = 120
# Kustomize has no offline mode. Should the checks miss something, it finds no git or helm, no kuberc that enables
# plugins, and a proxy whose port cannot be dialled.
_ENVIRONMENT = {"PATH": "", "KUBERC": "off", **dict.fromkeys(["HTTP_PROXY", "HTTPS_PROXY"], "http://127.0.0.1:65536")}


def kustomization_file(folder: Path) -> Path | None:
    """Return a folder's kustomization file, if it has one."""
    return next((folder / name for name in KUSTOMIZATION_NAMES if os.path.isfile(folder / name)), None)


class Kustomization:
    """A folder with a kustomization file, and all that the file refers to.

    Args:
        folder: The folder.
        users: The real paths of the kustomizations through which this one was reached.
        scanned: The kustomizations that have been scanned on the way, by real path, so that none is scanned twice.
    """

    def __init__(
        self, folder: Path, users: Sequence[Path] = (), scanned: "dict[Path, Kustomization] | None" = None
    ) -> None:
        self.folder = folder
        self.is_component = False
        self.inputs: set[Path] = set()
        """The real paths of the files and folders that it uses, directly or not."""
        self.bases: set[Path] = set()
        """The real paths of the kustomizations whose objects it includes, directly or not."""
        self._chain = (*users, folder.resolve())
        self._scanned = {} if scanned is None else scanned
        self._refusals: list[ManifestError] = []
        self._plugin_folders: dict[Path, Kustomization] = {}
        file = kustomization_file(folder)
        for document in documents_in(file) if file else ():
            self.is_component |= isinstance(document.data, dict) and document.data.get("kind") == "Component"
            self._scan(document)

    def build(self) -> list[ManifestDocument]:
        """Return the output of `kubectl kustomize`. Raises `ManifestError`, or `SetupError` if kubectl is missing."""
        self._check()
        command = [_kubectl(self.folder), "kustomize", str(self.folder.resolve())]
        try:
            done = subprocess.run(
                command, stdin=subprocess.DEVNULL, capture_output=True, env=_ENVIRONMENT, timeout=_TIMEOUT_SECONDS
            )
        except subprocess.TimeoutExpired:
            raise ManifestError(f"{self.folder}: Kustomize did not finish in {_TIMEOUT_SECONDS} s") from None
        if done.returncode:
            lines = [line for line in done.stderr.decode(errors="replace").splitlines() if not line.startswith("#")]
            message = " ".join(" ".join(lines).split()).removeprefix("error: ")
            raise ManifestError(f"{self.folder}: Kustomize failed: {message}")
        return parse_documents(done.stdout.decode(errors="replace"), f"<kubectl kustomize {self.folder}>")

    def _check(self) -> None:
        """Raise if building would need the network, a plugin or Helm."""
        while self._plugin_folders and not self._refusals:
            for configuration in self._plugin_folders.popitem()[1].build():  # Patches may have changed it.
                self._scan_plugin(configuration)
        if self._refusals:
            raise self._refusals[0]

    def _scan(self, document: ManifestDocument) -> None:
        """Follow the paths in a kustomization or in a plugin's configuration, and note what must be refused."""
        for field, place, value in _fields(document.data):
            if field in _HELM_FIELDS:
                self._refuse(document, place, "Helm charts are not inflated")
            elif isinstance(value, str) and (field in _FILE_FIELDS or field in _FOLDER_FIELDS):
                target = value.split("=", 1)[-1] if field == "files" else value  # A generator's file may be KEY=PATH.
                path = self.folder / target
                if _URL.match(target) or (_GIT_ADDRESS.match(target) and not os.path.isfile(path)):
                    self._refuse(document, place, f"{target!r} is remote, and nothing is fetched")
                elif os.path.exists(path):
                    self._follow(field, path)
                elif field in _PLUGIN_FIELDS:  # It is written in place.
                    for configuration in parse_documents(value, f"{document.position(place)}, inline"):
                        self._scan_plugin(configuration)

    def _follow(self, field: str, path: Path) -> None:
        """Add a local file or folder to `inputs`, and scan it if it is a kustomization or configures plugins."""
        real = path.resolve()
        if path.is_file():
            check_limits(path)
            self.inputs.add(real)
            for configuration in documents_in(path) if field in _PLUGIN_FIELDS else ():
                self._scan_plugin(configuration)
        elif not path.is_dir():
            raise ManifestError(f"{path}: a pipe or a device, which a kustomization cannot use")
        elif field in _FOLDER_FIELDS:
            if real in self._chain or len(self._chain) >= _MAX_DEPTH:
                problem = "includes itself" if real in self._chain else f"is nested more than {_MAX_DEPTH} deep"
                raise ManifestError(f"{self.folder}: the kustomization {problem}, through {path}")
            inner = self._scanned[real] = self._scanned.get(real) or Kustomization(real, self._chain, self._scanned)
            self.inputs |= {real, *inner.inputs}
            self._refusals += inner._refusals[:1]
            self._plugin_folders |= {real: inner} if field in _PLUGIN_FIELDS else inner._plugin_folders
            if field in ("resources", "bases"):
                self.bases |= {real, *inner.bases}

    def _scan_plugin(self, configuration: ManifestDocument) -> None:
        """Scan the configuration of a generator or a transformer, which must be one that is built into Kustomize."""
        if not isinstance(data := configuration.data, dict):
            return  # Kustomize says what is wrong with it.
        if data.get("kind") == "HelmChartInflationGenerator":
            self._refuse(configuration, (), "Helm charts are not inflated")
        elif data.get("apiVersion") != "builtin":
            self._refuse(configuration, (), f"{data.get('kind')!r} is a plugin, and no plugin is run")
        elif _PLUGIN_FIELDS.isdisjoint(field for field, _, _ in _fields(data)):
            self._scan(configuration)
        else:
            self._refuse(configuration, (), "a plugin's configuration cannot hold other plugins")

    def _refuse(self, document: ManifestDocument, place: Place, problem: str) -> None:
        """Note a reason not to build. It is raised only by `build()`, so that an unused overlay may have one."""
        self._refusals.append(ManifestError(f"{document.position(place)}: {problem}: {_ADVICE}"))


def _fields(data: Any, field: str = "", place: Place = ()) -> Iterator[tuple[str, Place, Any]]:
    """Yield each scalar in a document, after the lower-case name of the field that holds it, and its place."""
    if isinstance(data, list):
        for index, item in enumerate(data):
            yield from _fields(item, field, (*place, index))
    elif isinstance(data, dict) and field not in _HELM_FIELDS:
        for key, value in data.items():
            if (name := str(key).casefold()) not in _FREE_FIELDS:
                yield from _fields(value, name, (*place, key))
    else:
        yield field, place, data


def _kubectl(folder: Path) -> str:
    """Return the path of the pinned kubectl. Unlike an episode, this needs neither etcd nor the API server."""
    variable = programs.variable("kubectl")
    if path := shutil.which(os.path.expanduser(os.environ.get(variable) or programs.cached("kubectl"))):
        return os.path.abspath(path)
    raise SetupError(
        f"Building {folder} with Kustomize needs kubectl. Fix: netarena setup (or point {variable} to one)"
    )
