"""The limits on one action and its output, which are the same in every environment."""

ACTION_SECONDS = 10.0
ACTION_COMMANDS = 16
ACTION_BYTES = 64 * 1024
OUTPUT_CHARACTERS = 8_000
OBSERVATION_CHARACTERS = 256 * 1024
