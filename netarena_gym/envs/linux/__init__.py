"""What the environments on networks of Linux routers and hosts share: networks, intents, commands and symptoms."""
