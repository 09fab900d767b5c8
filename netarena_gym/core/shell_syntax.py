"""Parsing bash far enough to tell where a command ends, and how many commands it is as written.

Security depends on neither answer: bash runs the text, and the sandbox counts and checks what really happens.
"""

import re
from collections.abc import Sequence

import tree_sitter
import tree_sitter_bash

_BASH = tree_sitter.Language(tree_sitter_bash.language())
_HERE_DOCUMENT = re.compile(r"""(?<!<)<<(?!<)-?[ \t]*\\?(['"]?)([A-Za-z_][\w.-]*)\1""")
_MAX_LINES_TRIED = 100
_SEQUENCES = {"program", "list", "redirected_statement"}
_NOT_COMMANDS = {"comment", "file_redirect", "herestring_redirect"}


def first_command(lines: Sequence[str]) -> tuple[int, int]:
    """Return how many of `lines` the first shell command spans, and how many commands it counts as.

    Quotes, loops, continuations and here-documents carry it over several lines. One that never ends takes them all.
    """
    code: list[str] = []
    used = 0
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
        tree = tree_sitter.Parser(_BASH).parse("\n".join(code).encode() + b"\n").root_node
        if not tree.has_error:
            return used, _count(tree)
    return len(lines), 1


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
