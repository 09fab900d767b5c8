"""Whatever an agent writes, the readers of Corefiles, of HTTP and of API requests hold."""

import json
from email.message import Message

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from netarena_gym.core.world import Budget
from netarena_gym.envs.k8s.cluster.listener import HttpRequest
from netarena_gym.envs.k8s_incident.dataplane import http
from netarena_gym.envs.k8s_incident.model import corefile
from tests.k8s.test_isolation import bodies, media
from tests.support import small_cluster
from tests.support.soak import soak

VETTED = {"bufsize", "errors", "forward", "hosts", "kubernetes", "log", "rewrite", "template"}


def tokens_of(text):
    """Each token with its line, as CoreDNS's lexer finds them. A `#` starts a comment even inside a word."""
    word, line, is_quoted, is_escaped, is_comment = "", 0, False, False, False
    for character in text + "\n":
        if is_quoted and (is_escaped or character != '"'):
            is_escaped = not is_escaped and character == "\\"
            word, line = word + character, line + (character == "\n")
        elif is_quoted or character.isspace():
            yield from [(word, line)] if word or is_quoted else []
            word, line, is_quoted = "", line + (character == "\n"), False
            is_comment &= character != "\n"
        elif character == "#" or is_comment:
            is_comment = True
        elif character == '"' and not word:
            is_quoted = True
        else:
            word += character


def plugins_of(text):
    """The first word of each line that CoreDNS finds directly inside a server block."""
    depth, last = 0, -1
    for word, line in tokens_of(text):
        if depth == 1 and line != last and word not in "{}":
            yield word
        depth, last = depth + (word == "{") - (word == "}"), line
        assert depth >= 0 and word != "import" and "{$" not in word
    assert depth == 0


words = st.sampled_from(
    [
        *(
            "bind",
            "import",
            "log",
            ".",
            "192.0.2.1",
            "a#",
            "#",
            '"',
            '"a b"',
            '"a\\"',
            '"}"',
            '"{"',
            '""',
            "\\",
            "{$A}",
        ),
        *('a"', '"a#b"', "\r", "\u2028", "{}", "{", "}", "\n"),
    ]
)
lines = st.lists(words, min_size=1, max_size=2).map(" ".join)
plugins = st.builds(
    "{} {}{}".format,
    st.sampled_from([*sorted(VETTED), "cache"]),
    st.just("") | lines,
    st.just("") | st.lists(lines, max_size=2).map(lambda inner: " {\n" + "\n".join(inner) + "\n}"),
)


@settings(max_examples=500)
@given(st.sampled_from([".", ".", "a.example:53", "import"]), st.lists(plugins, min_size=1, max_size=2))
def test_coredns_meets_only_plugins_that_were_vetted(zone, written):
    text = f"{zone} {{\n" + "\n".join(written) + "\n}"
    found = list(plugins_of(corefile.runnable(text)[0]))
    try:
        parsed = [plugin.words[0] for block in corefile.parse(text) for plugin in block.inner]
    except ValueError:
        assert found == ["unreadable"]
    else:
        assert found == [name for name in parsed if name in VETTED]


@pytest.mark.parametrize(
    "text",
    [
        ". {\nlog a# {\nbind lo\n}\n}",
        ". {\nhosts /dev/urandom\n}",
        '. {\ntemplate IN A {\nanswer "{{ template \\"a\\" }}"\n}\n}',
        '. {\nkubernetes {\npods "verified"\n}\n}',
        "a b c d e {\nkubernetes\n}",
        "import Corefile",
        ".:54 {\nlog\n}",
    ],
)
def test_what_could_escape_or_stall_coredns_is_refused(text):
    with pytest.raises(ValueError):
        corefile.parse(text)


pieces = st.sampled_from([b"GET", b" ", b"/", b"HTTP/1.1", b"\r\n", b"\n", b"Host: a", b":", b"\0", b"\xff", b"200"])


@settings(max_examples=300)
@given(st.lists(pieces, max_size=12).map(b"".join))
def test_any_bytes_are_read_as_a_head_once_a_blank_line_has_come(data):
    head = http.read_head(data + b"\r\n\r\n")
    assert head and len(head.words) != 1 and all(word.isprintable() for word in head.words)


def test_a_response_is_read_only_when_its_head_is_whole():
    data = http.response(503, "é\n", {"Server": "a b"})
    end = data.index(b"\r\n\r\n") + 4
    assert not any(http.read_head(data[:size]) for size in range(end))
    head = http.read_head(data)
    assert (head.words[1], head.headers["server"], head.headers["content-length"]) == ("503", "a b", "3")


@pytest.mark.parametrize("examples", [150, soak(1500)])
def test_no_request_breaks_the_gateway_or_shows_a_real_name(examples):
    pod = small_cluster.TASK.start().pods_of("shop/web")[0].name
    objects = [
        *(f"/api/v1/namespaces/{{}}/{each}" for each in ("services", "services/api", "configmaps/addresses", "events")),
        *(f"/api/v1/namespaces/{{}}/pods/{pod}{part}" for part in ("", "/log", "/exec", "/status", "/eviction")),
        *(f"/apis/apps/v1/namespaces/{{}}/deployments/web{part}" for part in ("", "/scale", "/status")),
        "/api/v1/namespaces/{}",
    ]
    targets = st.builds(
        lambda path, namespace, query: path.format(namespace) + query,
        st.sampled_from(objects),
        st.sampled_from(["shop", "shop", "shop", "partner", "x"]),
        st.sampled_from(["", "", "/", "?dryRun", "?tailLines=-1", "?tailLines=%C2%B2", "?command=%00", "?watch"]),
    )
    changes = st.sampled_from(
        [
            *({"spec": {"replicas": count}} for count in (None, 0, 9)),
            *({"spec": {field: None}} for field in ("selector", "ports", "template")),
            {"metadata": {"labels": None}},
            {"data": None, "binaryData": {"a": "AA=="}},
            {
                "spec": {
                    "template": {"spec": {"hostAliases": [{"ip": "::1"}], "dnsConfig": {"options": [{"name": "é"}]}}}
                }
            },
        ]
    ).map(lambda change: ("application/merge-patch+json", json.dumps(change).encode()))
    methods = st.sampled_from(["GET", "GET", "POST", "PUT", "PATCH", "PATCH", "DELETE"])
    with small_cluster.make() as made:
        world = small_cluster.start(made)._cluster

        @settings(max_examples=examples)
        @given(methods, targets, changes | st.tuples(media, bodies))
        def answers(method, target, content):
            headers = Message()
            headers["Accept"] = headers["Content-Type"] = content[0]
            world.control.gateway.begin_script(Budget(10, 16), lambda _: world.data_plane.probe())
            request = HttpRequest(method, target, headers, b"" if method == "GET" else content[1])
            assert world.control.plane.tenant.encode() not in world.control.gateway.answer(request).body

        answers()
        assert "exit status" not in made.step("kubectl get all,endpoints,events -A")[0]
        assert not small_cluster.failing(small_cluster.start(made))
