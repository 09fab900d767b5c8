"""The limits on one action and its output, and on a snapshot, which are the same in every environment."""

ACTION_SECONDS = 10.0
ACTION_COMMANDS = 16
ACTION_BYTES = 64 * 1024
OUTPUT_CHARACTERS = 8_000
OBSERVATION_CHARACTERS = 256 * 1024
SNAPSHOT_STEPS = 1_000
SNAPSHOT_JSON_CHARACTERS = 64 * 2**20
