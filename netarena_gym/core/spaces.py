"""A text space that holds any Unicode string, also across the processes of a vector environment."""

import multiprocessing
import string
import struct
from collections.abc import Sequence
from typing import Any, overload

from gymnasium.spaces import Text
from gymnasium.vector.utils import create_shared_memory, read_from_shared_memory, write_to_shared_memory

_SAMPLE_CHARACTERS = string.ascii_letters + string.digits + " "
_SAMPLE_LENGTH = 40
_LENGTH = struct.Struct("I")
_MAX_UTF8_BYTES = 4


class UnicodeText(Text):
    """A Gymnasium space of every string of up to `max_length` characters. Its samples are short and plain."""

    def __init__(self, max_length: int) -> None:
        super().__init__(max_length, min_length=0, charset=_SAMPLE_CHARACTERS)

    def contains(self, x: Any) -> bool:
        """Return whether `x` is a string within the length limit, whatever its characters."""
        return isinstance(x, str) and len(x) <= self.max_length

    def sample(self, mask: Any = None, probability: Any = None) -> str:
        """Return a random text, which is short unless `mask` or `probability` says otherwise."""
        if mask is None and probability is None:
            mask = (min(_SAMPLE_LENGTH, self.max_length), None)
        return super().sample(mask, probability)

    @property
    def is_np_flattenable(self) -> bool:
        """Whether Gymnasium can flatten the space into an array."""
        return False

    def __repr__(self) -> str:
        return f"UnicodeText({self.max_length})"


def _slot_size(space: UnicodeText) -> int:
    """Return the bytes of shared memory that one environment's text takes, with its length in front."""
    return _LENGTH.size + _MAX_UTF8_BYTES * space.max_length


class _SharedTexts(Sequence[str]):
    """The texts in a vector environment's shared memory, read afresh at each access.

    `AsyncVectorEnv` asks for this object only once, and deep-copies it at every step to get the observations.

    Args:
        space: the space of one environment's text.
        memory: the shared buffer, with a slot for each environment.
        count: how many environments there are.
    """

    def __init__(self, space: UnicodeText, memory: Any, count: int) -> None:
        self._memory = memory
        self._starts = [slot * _slot_size(space) for slot in range(count)]

    def _read(self, start: int) -> str:
        """Return the text that is stored, after its length, at this offset of the shared memory."""
        (length,) = _LENGTH.unpack_from(self._memory, start)
        return str(memoryview(self._memory)[start + _LENGTH.size :][:length], "utf-8")

    def __len__(self) -> int:
        return len(self._starts)

    @overload
    def __getitem__(self, index: int) -> str: ...
    @overload
    def __getitem__(self, index: slice) -> tuple[str, ...]: ...
    def __getitem__(self, index: int | slice) -> str | tuple[str, ...]:
        if isinstance(index, slice):
            return tuple(map(self._read, self._starts[index]))
        return self._read(self._starts[index])

    def __deepcopy__(self, memo: object) -> tuple[str, ...]:
        return self[:]


@create_shared_memory.register(UnicodeText)
def _create(space: UnicodeText, n: int = 1, ctx: Any = multiprocessing) -> Any:
    """Allocate the shared memory for the texts of `n` environments. Gymnasium calls this and the next two."""
    return ctx.RawArray("B", n * _slot_size(space))


@read_from_shared_memory.register(UnicodeText)
def _read(space: UnicodeText, shared_memory: Any, n: int = 1) -> Any:
    """Return a live view of the texts in the shared memory."""
    return _SharedTexts(space, shared_memory, n)


@write_to_shared_memory.register(UnicodeText)
def _write(space: UnicodeText, index: int, value: str, shared_memory: Any) -> None:
    """Write one environment's text into its slot of the shared memory."""
    if not space.contains(value):
        raise ValueError(f"a text of {len(value)} characters does not fit {space}")
    encoded = value.encode()
    record = _LENGTH.pack(len(encoded)) + encoded
    start = index * _slot_size(space)
    memoryview(shared_memory).cast("B")[start : start + len(record)] = record
