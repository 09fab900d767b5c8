"""What strict grading adds: the causes that remain, the settings that differ, and the controls that must stay."""
