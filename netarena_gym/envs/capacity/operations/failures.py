"""Questions about the capacity that rack failures would cost. The fabric stays as it is.

The methods are those of `Operation`: `slots()` fills in the request's wording, `apply()` makes the right change,
`answer()` gives the right answer, and `inspection()` and `code()` are the oracle's Python for looking and for doing the
work.
"""

from collections import Counter
from typing import Self

from netarena_gym.envs.capacity.answers import Table
from netarena_gym.envs.capacity.fabric import Fabric
from netarena_gym.envs.capacity.operations.base import Operation
from netarena_gym.envs.capacity.sampler import Sampler
from netarena_gym.envs.capacity.schema import BLOCKS, RACK, SWITCH
from netarena_gym.envs.capacity.words import names, names_code


class RackFailure(Operation):
    """Find the capacity that each block loses when racks fail."""

    kind: str = "rack_failure"
    family = "analysis"
    phrasings = (
        "Suppose that every switch under {racks} fails. How much capacity does each block lose? {form}",
        "What would it cost each block, in capacity, if a power cut took down all switches under {racks}? {form}",
        "Work out the capacity that each block would lose with the switches under {racks} out of service. {form}",
    )

    racks: tuple[str, ...]

    @classmethod
    def sample(cls, sampler: Sampler) -> Self | None:
        """Pick the racks of a few random switches."""
        fabric = sampler.fabric
        switches = sampler.some(fabric.under(sampler.block, SWITCH), 1, 2) + sampler.some(fabric.members(SWITCH), 0, 5)
        racks = dict.fromkeys(rack for switch in switches for rack in fabric.over(switch, RACK))
        return cls(racks=tuple(racks)) if racks else None

    def slots(self) -> dict[str, str]:
        form = "Submit a dict from block to lost capacity, without the blocks that lose nothing. Change nothing."
        return {"racks": names(self.racks, "or"), "form": form}

    def answer(self, fabric: Fabric) -> Table:
        """Return each block's capacity in the switches under the failed racks."""
        lost: Counter[str] = Counter()
        for switch in dict.fromkeys(switch for rack in self.racks for switch in fabric.under(rack, SWITCH)):
            lost[fabric.block_of(switch)] += fabric.capacity(switch)
        return Table(dict(lost))

    def code(self) -> str:
        return f"""\
failed = {{switch for rack in {names_code(self.racks)} for switch in under(rack, "EK_PACKET_SWITCH")}}
lost = {{}}
for switch in sorted(failed):
    [block] = over(switch, "EK_AGG_BLOCK") + over(switch, "EK_SPINEBLOCK")
    lost[block] = lost.get(block, 0) + capacity(switch)
submit(lost)"""


class WorstFailure(Operation):
    """Find the capacity that blocks keep through the worst failure of one rack."""

    kind: str = "worst_failure"
    family = "analysis"
    phrasings = (
        "Any one rack may fail, with every switch under it. For each of {blocks}, how much capacity is left in its "
        "own worst case? {form}",
        "For each of {blocks}, find the single rack whose switches failing would hurt that block most, and the "
        "capacity that the block would still have. {form}",
        "How much capacity can each of {blocks} guarantee, if the switches of at most one rack are down at a time? "
        "{form}",
    )

    blocks: tuple[str, ...]

    @classmethod
    def sample(cls, sampler: Sampler) -> Self | None:
        """Pick two or more blocks."""
        blocks = tuple(dict.fromkeys([sampler.block, *sampler.some(sampler.fabric.members(*BLOCKS), 1, 7)]))
        in_racks = sampler.fabric.over(sampler.fabric.children(sampler.block)[0], RACK)
        return cls(blocks=blocks) if in_racks and len(blocks) > 1 else None

    def slots(self) -> dict[str, str]:
        form = "Submit a dict from block to remaining capacity. Change nothing."
        return {"blocks": names(self.blocks), "form": form}

    def answer(self, fabric: Fabric) -> Table:
        """Return each block's capacity without the rack that holds the most of it."""
        remaining = {}
        for block in self.blocks:
            lost: Counter[str] = Counter()
            for switch in fabric.children(block):
                lost.update(dict.fromkeys(fabric.over(switch, RACK), fabric.capacity(switch)))
            remaining[block] = fabric.capacity(block) - max(lost.values(), default=0)
        return Table(remaining)

    def code(self) -> str:
        return f"""\
remaining = {{}}
for block in {names_code(self.blocks)}:
    lost = {{}}
    for switch in under(block, "EK_PACKET_SWITCH"):
        for rack in over(switch, "EK_RACK"):
            lost[rack] = lost.get(rack, 0) + capacity(switch)
    remaining[block] = capacity(block) - max(lost.values(), default=0)
submit(remaining)"""
