"""Reading a user's topology, for the option `topology`. No label or attribute of it reaches a task."""
