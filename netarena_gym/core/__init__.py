"""What every environment shares: tasks, worlds, verdicts, the reward and the Gymnasium loop."""
