"""One change to one node, as data and as a command."""

from typing import Self

from pydantic import model_validator

from netarena_gym.core.task import TaskData
from netarena_gym.netmodel.firewall import FirewallRule, nft_handle, rules_in_order
from netarena_gym.netmodel.settings import Setting
from netarena_gym.netmodel.topology import Name

Settings = tuple[Setting, ...]


class Step(TaskData):
    """A change to one node: it adds a setting, removes one, or replaces one with another atomically."""

    node: Name
    added: Setting | None = None
    removed: Setting | None = None

    @model_validator(mode="after")
    def _changes_something(self) -> Self:
        """Refuse a step that neither adds nor removes a setting."""
        if not self.settings:
            raise ValueError("a step adds or removes a setting")
        return self

    @property
    def settings(self) -> list[Setting]:
        """The settings that the step involves, with the added one first."""
        return [setting for setting in (self.added, self.removed) if setting]

    def applied_to(self, settings: Settings) -> Settings:
        """Return a node's settings after this step."""
        if self.removed:
            place = settings.index(self.removed)
            settings = settings[:place] + settings[place + 1 :]
        return (*settings, self.added) if self.added else settings

    def command(self, now: Settings, start: Settings) -> str:
        """Return the shell command that makes this change.

        Args:
            now: The node's settings just before the step, from which an iptables rule gets its number.
            start: Its settings at the start of the episode, from which an nftables rule has its handle.
        """
        setting = self.settings[0]
        if isinstance(setting, FirewallRule) and not setting.nft_table and self.added:
            return self._iptables(setting, now)
        if isinstance(setting, FirewallRule) and setting.nft_table and not self.added:
            return f"nft delete rule {setting.nft_chain} handle {nft_handle(setting, start)}"
        return setting.add() if self.added else setting.remove()

    def _iptables(self, rule: FirewallRule, now: Settings) -> str:
        """Return the command that appends, inserts or replaces an iptables rule at its place in the chain."""
        chain = [other for other in rules_in_order(now) if other.chain == rule.chain and not other.nft_table]
        ahead = sum(other.position <= rule.position for other in chain)
        if self.removed:
            place = f"-R {rule.chain} {ahead}"
        elif ahead == len(chain):
            place = f"-A {rule.chain}"
        else:
            place = f"-I {rule.chain} {ahead + 1}" if ahead else f"-I {rule.chain}"
        return f"iptables{' -t nat' if rule.is_nat else ''} {place}{rule.iptables_words().removeprefix(rule.chain)}"
