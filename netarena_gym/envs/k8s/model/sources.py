"""Finding the documents in the paths that a user gives: plain files, and what Kustomize builds."""

import logging
import os
from collections.abc import Iterator, Sequence
from itertools import combinations, islice
from pathlib import Path

from netarena_gym.core.files import user_path
from netarena_gym.core.inputs import MIB
from netarena_gym.envs.k8s.model.documents import MAX_BYTES, ManifestDocument, ManifestError, documents_in
from netarena_gym.envs.k8s.model.kustomize import KUSTOMIZATION_NAMES, Kustomization, kustomization_file

MAX_FILES = 20_000
_SUFFIXES = (".yaml", ".yml", ".json")
_CHART = "Chart.yaml"

_log = logging.getLogger(__name__)


def documents_under(paths: Sequence[str | Path]) -> Iterator[ManifestDocument]:
    """Yield the documents of these files and folders. Raises `ManifestError`, or `SetupError` without kubectl.

    What a kustomization uses, such as its base or a patch, is read only through that kustomization.
    """
    given = [user_path(path) for path in paths]
    files = list(islice((file for path in given for file in _files_in(path)), MAX_FILES + 1))
    if len(files) > MAX_FILES:
        raise ManifestError(f"{_named(given)}: more than {MAX_FILES:,} manifest files")
    if sum(file.stat().st_size for file in files if file.exists()) > MAX_BYTES:
        raise ManifestError(f"{_named(given)}: larger than {MAX_BYTES // MIB} MiB" + " in all" * (len(files) > 1))
    folders = {file.parent.resolve(): file.parent for file in files if file.name in KUSTOMIZATION_NAMES}
    kustomizations = [Kustomization(folder) for folder in folders.values()]
    used = {path for each in kustomizations for path in each.inputs}
    for file in files:
        if file.name not in KUSTOMIZATION_NAMES and file.resolve() not in used:
            yield from _plain_documents(file)
    unused = [each for each in kustomizations if each.folder.resolve() not in used]
    chosen = {(path if path.is_dir() else path.parent).resolve() for path in given}
    for root in _roots(unused, chosen):
        yield from root.build()


def _named(paths: Sequence[Path]) -> str:
    """Return the paths that a user gave, for a message."""
    return f"{paths[0]} and {len(paths) - 1:,} more" if paths[1:] else str(paths[0])


def _files_in(path: Path) -> Iterator[Path]:
    """Yield a file, or a folder's YAML and JSON files except hidden ones. A kustomization stands for its folder."""
    if not path.exists():
        raise ManifestError(f"{path}: no such file or folder")
    if not path.is_dir():
        yield path
    for folder, folders, names in os.walk(path):
        if kustomization := kustomization_file(Path(folder)):
            folders.clear()
            yield kustomization
        elif _CHART in names:
            raise _chart_error(Path(folder))
        else:
            folders[:] = sorted(name for name in folders if not name.startswith("."))
            yield from (Path(folder, n) for n in sorted(names) if n.lower().endswith(_SUFFIXES) and n[0] != ".")


def _plain_documents(file: Path) -> Iterator[ManifestDocument]:
    """Yield a file's documents. Refuse a chart, and a kustomization under a name that Kustomize does not read."""
    if file.name == _CHART or file.suffix == ".tgz":
        raise _chart_error(file.parent if file.name == _CHART else file)
    for document in documents_in(file):
        data = document.data if isinstance(document.data, dict) else {}
        if str(data.get("apiVersion")).startswith("kustomize.config.k8s.io/"):
            raise document.error("Kustomize reads this only if the file is named kustomization.yaml")
        yield document


def _chart_error(chart: Path) -> ManifestError:
    """Return the error for a Helm chart, whose templates mean nothing without the user's values."""
    return ManifestError(f"{chart}: this is a Helm chart: render it with `helm template {chart}`, and give the output")


def _roots(unused: Sequence[Kustomization], chosen: set[Path]) -> list[Kustomization]:
    """Return the kustomizations to build, of those that no other uses. `chosen` has the folders that the user named.

    Overlays of one base are alternatives, so they are an error unless the user has named each.
    """
    roots = []
    for each in unused:
        if each.is_component and each.folder.resolve() not in chosen:
            _log.warning("%s: this Kustomize component is left out: no kustomization uses it", each.folder)
        else:
            roots.append(each)
    pairs = (pair for pair in combinations(roots, 2) if pair[0].bases & pair[1].bases)
    rivals = {each.folder for pair in pairs for each in pair}
    if any(folder.resolve() not in chosen for folder in rivals):
        names = ", ".join(map(str, sorted(rivals)))
        raise ManifestError(f"{names}: these are Kustomize overlays of the same base: give those that you deploy")
    return roots
