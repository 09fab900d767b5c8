"""Routing repair as numbers, for learners that read no text. All of it comes from what an agent would see."""
