"""Reading a Corefile, and writing the one that the real CoreDNS is given for it."""

import ipaddress
import re
from collections.abc import Iterator
from typing import NamedTuple

from netarena_gym.envs.k8s.model.outside import POD_NETWORK, SERVICE_NETWORK
from netarena_gym.envs.k8s_incident.dataplane.protocol import DIRECTORY_PORT

COREFILE_MAP, COREFILE_KEY = "kube-system/coredns", "Corefile"

# These make answers depend on the clock or on chance, or serve only monitoring.
_WITHOUT_EFFECT = ("cache", "health", "loadbalance", "loop", "prometheus", "ready", "reload")
_IN_EFFECT = ("bufsize", "errors", "forward", "hosts", "kubernetes", "log", "rewrite", "template")
_KEPT_OPTIONS = {"kubernetes": ("fallthrough", "namespaces", "pods", "ttl"), "forward": ("except", "force_tcp")}
_ADDED_OPTIONS = {
    "kubernetes": [f"endpoint http://127.0.0.1:{DIRECTORY_PORT}"],
    "forward": ["policy sequential", "max_fails 1", "health_check 20ms"],
}
_TOKEN = re.compile(r'"(?:[^"\\\n]|\\.)*"|#[^\n]*|\n|\S+')
_ZONE = re.compile(r"(?:dns://)?[\w.-]+(?::53)?", re.ASCII)
_MAX_ZONES, _MAX_DIRECTORY_CLIENTS = 16, 4
# CoreDNS would read any other word otherwise than we do, and so meet a plugin that was never checked.
_WORD = re.compile(r'[!$-~]*[!$-\[\]-~]|"(?:[ !#-\[\]-~]|\\[ !#-\[\]-~])+"')
# Beyond a plain field, a template is a program, which may never end.
_TEMPLATE_FIELD = re.compile(r"\{\{ *\.[\w.]+ *\}\}")
_HOSTS_FILE = re.compile(r"(?:/etc/(?:coredns/)?)?[\w.-]+")


class Stanza(NamedTuple):
    """One line of a Corefile, with the lines between its braces."""

    words: tuple[str, ...]
    inner: "list[Stanza]"


def parse(corefile: str) -> list[Stanza]:
    """Return a Corefile's server blocks. Raises `ValueError` if it is malformed, or has what cannot run here."""
    blocks = _stanzas(corefile)
    if not 0 < sum(len(block.words) for block in blocks) <= _MAX_ZONES:
        raise ValueError(f"a Corefile has server blocks for 1 to {_MAX_ZONES} zones")
    if _directory_clients(blocks) > _MAX_DIRECTORY_CLIENTS:
        raise ValueError(f"the kubernetes plugin may be in the blocks of at most {_MAX_DIRECTORY_CLIENTS} zones")
    for block in blocks:
        for zone in block.words:
            if zone == "import" or not _ZONE.fullmatch(zone.removesuffix(",")):
                raise ValueError(f"{zone!r} is not a zone on port 53")
        for plugin in block.inner:
            _check(plugin)
    return blocks


def lines_of(corefile: str) -> set[str]:
    """Return each line of a well-formed Corefile that has an effect, after the lines that it stands under."""
    found = set()
    for block in parse(corefile):
        zones = " ".join(zone.removesuffix(":53").rstrip(".") or "." for zone in block.words)
        for plugin in (each for each in block.inner if each.words[0] not in (*_WITHOUT_EFFECT, "errors", "log")):
            found.add(f"{zones}: {' '.join(plugin.words)}")
            found |= {f"{zones}: {plugin.words[0]}: {' '.join(option.words)}" for option in plugin.inner}
    return found


def runnable(corefile: str) -> tuple[str, int]:
    """Return the configuration that CoreDNS runs with, and how many of its plugins ask for the list of Services.

    A Corefile that cannot be read gives one that CoreDNS refuses.
    """
    try:
        blocks = parse(corefile)
    except ValueError:
        return ". {\nunreadable\n}\n", 0
    return "".join(f"{line}\n" for block in blocks for line in _server_lines(block)), _directory_clients(blocks)


def _directory_clients(blocks: list[Stanza]) -> int:
    """Return the number of instances of the `kubernetes` plugin. Each zone of a block has its own."""
    return sum(len(block.words) for block in blocks if any(each.words[0] == "kubernetes" for each in block.inner))


def _stanzas(corefile: str) -> list[Stanza]:
    """Split a Corefile into its nested lines."""
    levels: list[list[Stanza]] = [[]]
    words: list[str] = []
    for token in [*_TOKEN.findall(corefile), "\n"]:
        if token not in ("\n", "{", "}"):
            words += [] if token.startswith("#") else [token]
            continue
        if (token == "{" and (not words or len(levels) > 2)) or (token == "}" and len(levels) == 1):
            raise ValueError(f"unexpected '{token}'")
        if words:
            levels[-1].append(Stanza(tuple(words), []))
        if token != "\n":
            levels = [*levels, levels[-1][-1].inner] if token == "{" else levels[:-1]
        words = []
    if len(levels) > 1:
        raise ValueError("a '}' is missing")
    return levels[0]


def _check(plugin: Stanza) -> None:
    """Raise `ValueError` for a plugin that is not supported here, or that would make CoreDNS ask itself."""
    name, *arguments = plugin.words
    if name not in (*_IN_EFFECT, *_WITHOUT_EFFECT):
        raise ValueError(f"the plugin {name!r} is unknown, or not supported here; use {', '.join(_IN_EFFECT)}")
    for word in (word for line in (plugin, *plugin.inner) for word in line.words):
        is_syntax = word.strip('"') in ("import", "{", "}") or re.search(r"\{[$%{]", _TEMPLATE_FIELD.sub("{x", word))
        if is_syntax or not _WORD.fullmatch(word):
            raise ValueError(f"{word!r} is not supported here")
    for upstream in arguments[1:] if name == "forward" else ():
        if upstream != "/etc/resolv.conf" and not _is_outside(upstream.removeprefix("dns://").removesuffix(":53")):
            raise ValueError(
                f"cannot forward to {upstream!r}: give /etc/resolv.conf, or an address outside the cluster"
            )
    if name == "hosts" and arguments and not _HOSTS_FILE.fullmatch(arguments[0]):
        raise ValueError(f"there is no file {arguments[0]!r}: list the hosts between braces")
    if name == "kubernetes" and any(each.words[0] == "pods" and "verified" in each.words[-1] for each in plugin.inner):
        raise ValueError("'pods verified' is not supported here")


def _is_outside(text: str) -> bool:
    """Return whether a text is the IPv4 address of a possible host outside the cluster."""
    try:
        address = ipaddress.IPv4Address(text)
    except ValueError:
        return False
    is_unicast = 0 < address.packed[0] < 224 and not address.is_loopback
    return is_unicast and address not in POD_NETWORK and address not in SERVICE_NETWORK


def _server_lines(block: Stanza) -> Iterator[str]:
    """Yield the lines that CoreDNS is given for one server block."""
    yield f"{' '.join(block.words)} {{"
    for plugin in (each for each in block.inner if each.words[0] in _IN_EFFECT):
        name = plugin.words[0]
        kept = (each for each in plugin.inner if name not in _KEPT_OPTIONS or each.words[0] in _KEPT_OPTIONS[name])
        options = [*(" ".join(option.words) for option in kept), *_ADDED_OPTIONS.get(name, ())]
        yield from [f"{' '.join(plugin.words)} {{", *options, "}"] if options else [" ".join(plugin.words)]
    yield "}"
