"""A simulator of the routes that FRR converges on. The tests check that it agrees with the real daemons."""
