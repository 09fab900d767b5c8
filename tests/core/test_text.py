import re
import unicodedata

from hypothesis import given
from hypothesis import strategies as st

from netarena_gym.core.text import clip, printable


@given(st.text(st.characters(exclude_categories=())))
def test_printable_text_drives_no_terminal(text):
    safe = printable(text)
    assert all(unicodedata.category(character) not in ("Cc", "Cs") or character in "\n\t" for character in safe)
    assert printable(safe) == safe


@given(st.text("ab\n", max_size=400), st.integers(100, 300))
def test_clipping_keeps_both_ends_and_counts_the_rest(text, limit):
    clipped = clip(text, limit)
    assert len(clipped) <= limit
    if len(text) <= limit:
        assert clipped == text
    else:
        head, cut, tail = re.split(r"\n\[\.\.\. output cut: (\d+) characters left out \.\.\.\]\n", clipped)
        assert text.startswith(head) and text.endswith(tail) and len(head) + int(cut) + len(tail) == len(text)
