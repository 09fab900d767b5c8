"""The client of `netarena serve`. It runs on any system: nothing here may import the emulator."""
