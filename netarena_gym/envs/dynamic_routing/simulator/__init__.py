"""The routes that FRR will converge on, worked out without it. The tests hold the two equal."""
