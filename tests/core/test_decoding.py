"""Every reader of users' files takes the same encodings, and deals with invalid bytes as its format needs."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from netarena_gym.core.files import decode_text, line_of
from netarena_gym.envs.capacity.malt import read_model
from netarena_gym.envs.k8s.model.documents import ManifestError, documents_in
from netarena_gym.envs.linux.topologies.links import read_links
from netarena_gym.evaluation.suite import load_suite
from tests.capacity.support import small_text

ENCODINGS = ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"]
MARKS = pytest.mark.parametrize("mark", ["", "\ufeff"], ids=["unmarked", "marked"])
GML = 'graph [ node [ id "é" ] node [ id "è" ] edge [ source "é" target "è" ] ]'
# For each format: a text, how it is read, and what must come of it.
READERS = {
    "suite": ('env = "capacity"\n[[parts]]\nname = "é"\n', lambda path: load_suite(str(path)).parts[0].name, "é"),
    "manifest": ("name: é\n", lambda path: [each.data for each in documents_in(path)], [{"name": "é"}]),
    "malt": (small_text().replace('"ju"', '"é"'), lambda path: read_model(path).members("EK_JUPITER"), ["é"]),
    "topology": (GML, read_links, ((0, 1),)),
}


@pytest.fixture
def read(tmp_path):
    def read(reader, data):
        (tmp_path / "file.toml").write_bytes(data)
        return READERS[reader][1](tmp_path / "file.toml")

    return read


@MARKS
@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize("reader", READERS)
def test_each_reader_takes_each_encoding(read, reader, encoding, mark):
    text, _, expected = READERS[reader]
    assert read(reader, (mark + text).encode(encoding)) == expected


@given(st.text(st.characters(codec="utf-8", exclude_characters="\0\ufeff")), st.sampled_from(ENCODINGS))
def test_any_text_comes_back(text, encoding):
    assert decode_text(text.encode()) == decode_text(f"\ufeff{text}".encode(encoding)) == text


@MARKS
@pytest.mark.parametrize("encoding", ENCODINGS)
def test_an_invalid_byte_is_traced_to_its_line(encoding, mark):
    with pytest.raises(UnicodeDecodeError) as caught:
        decode_text(f"{mark}# \u010a\n\n\udc00\n".encode(encoding, "surrogatepass"))  # U+010A holds a newline's byte.
    assert line_of(caught.value) == 3


@pytest.mark.parametrize(("reader", "message"), [("suite", "line 2 is not UTF-8"), ("malt", "line 2: .* not UTF-8")])
def test_suites_and_models_refuse_a_legacy_encoding(read, reader, message):
    with pytest.raises(ValueError, match=f"{message}.*save the file as UTF-8"):
        read(reader, f"#\n# Café\n{READERS[reader][0]}".encode("cp1252"))


def test_a_manifest_may_hold_invalid_bytes(read):
    assert read("manifest", "# Café\nname: é\n".encode("cp1252")) == [{"name": "\ufffd"}]
    assert read("manifest", "name: a\n# cut short".encode("utf-16")[:-1]) == [{"name": "a"}]


def test_a_manifest_that_is_binary_is_refused(read):
    with pytest.raises(ManifestError, match="not text"):
        read("manifest", bytes(range(32)) + bytes(32))


def test_a_topology_keeps_apart_names_that_differ_only_in_invalid_bytes(read):
    assert read("topology", GML.encode("cp1252")) == ((0, 1),)


@pytest.mark.parametrize("reader", ["manifest", "malt"])
def test_files_that_were_joined_may_have_a_mark_inside(read, reader):
    text, _, expected = READERS[reader]
    assert read(reader, "# first\n".encode("utf-8-sig") + text.encode("utf-8-sig")) == expected
