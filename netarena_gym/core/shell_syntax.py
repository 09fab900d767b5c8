"""Parsing bash far enough to tell where a command ends, and how many commands it is as written.

Security depends on neither answer: bash runs the text, and the sandbox counts and checks what really happens.

tree-sitter's time is quadratic on some text that is not bash, and each further line of a command is a fresh parse. So
its work is counted, and limited in proportion to the text. The count is the same on every machine.
"""

import re
from collections.abc import Sequence

import tree_sitter
import tree_sitter_bash

_BASH = tree_sitter.Language(tree_sitter_bash.language())
_HERE_DOCUMENT = re.compile(r"""(?<!<)<<(?!<)-?[ \t]*\\?(['"]?)([A-Za-z_][\w.-]*)\1""")
_MAX_LINES_TRIED = 100
_CHUNK_BYTES = 256
# Work is counted in rounds. One is a hundred of the parser's operations, or 32 chunks that it reads, or one parse.
_ROUNDS_PER_CHUNK = 1 / 32
_FREE_ROUNDS, _ROUNDS_PER_BYTE = 128, 1 / 8
_MAX_ROUNDS_OF_ONE_PARSE = 64  # One operation can take longer for each that came before it.
_SEQUENCES = {"program", "list", "redirected_statement"}
_NOT_COMMANDS = {"comment", "file_redirect", "herestring_redirect"}


def first_command(lines: Sequence[str]) -> tuple[int, int]:
    """Return how many of `lines` the first shell command spans, and how many commands it counts as.

    Quotes, loops, continuations and here-documents carry it over several lines. One that never ends takes them all,
    and so does one that is too much work to parse.
    """
    code: list[str] = []
    used = 0
    parser = _MeteredParser()
    while used < len(lines) and len(code) < _MAX_LINES_TRIED:
        line = lines[used]
        used += 1
        # The grammar misreads several valid uses of here-documents, so it gets a plain redirection in their place.
        for _, delimiter in _HERE_DOCUMENT.findall(line):
            while used < len(lines):
                used += 1
                if lines[used - 1].strip() == delimiter:
                    break
        code.append(_HERE_DOCUMENT.sub("< document", line))
        if line.endswith("\\"):
            continue
        if tree := parser.parse("\n".join(code).encode() + b"\n"):
            return used, _count(tree.root_node)
        if parser.is_spent:
            break
    return len(lines), 1


class _MeteredParser:
    """A parser for ever longer starts of one command, whose work on all of them together is limited."""

    def __init__(self) -> None:
        self._source = b""
        self._rounds = self._limit = 0.0

    @property
    def is_spent(self) -> bool:
        """Whether the parser has done more work than its limit allows."""
        return self._rounds > self._limit

    def parse(self, source: bytes) -> tree_sitter.Tree | None:
        """Parse at the cost of some rounds, and return the tree, or None after a syntax error or at the limit."""
        self._source = source
        self._limit = min(self._rounds + _MAX_ROUNDS_OF_ONE_PARSE, _FREE_ROUNDS + len(source) * _ROUNDS_PER_BYTE)
        self._rounds += 1
        try:
            tree = tree_sitter.Parser(_BASH).parse(self._read, progress_callback=self._should_stop)
        except ValueError:  # It was stopped.
            return None
        return None if self.is_spent or tree.root_node.has_error else tree

    def _read(self, offset: int, _: tree_sitter.Point) -> bytes:
        """Return the chunk at `offset`. Past the limit the text seems to end, which stops a scan that looks ahead.

        Each chunk is charged against the limit. It has only whole characters: tree-sitter asks again for a split one,
        and crashes if the text then seems to have ended.
        """
        self._rounds += _ROUNDS_PER_CHUNK
        return b"" if self.is_spent else self._source[offset : offset + _CHUNK_BYTES].decode(errors="ignore").encode()

    def _should_stop(self, _: int, has_error: bool) -> bool:
        """Count a round of operations, and stop the parser before it tries to recover from an error."""
        self._rounds += 1
        return has_error or self.is_spent


def _count(tree: tree_sitter.Node) -> int:
    """Count the commands in a syntax tree. `a; b` and `a && b` are two; a pipeline, a loop or a subshell is one."""
    count = 0
    pending = [tree]
    while pending:
        node = pending.pop()
        if node.type in _SEQUENCES:
            pending.extend(node.named_children)
        elif node.type not in _NOT_COMMANDS:
            count += 1
    return max(1, count)
