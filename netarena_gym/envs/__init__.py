"""One folder per environment, and the registry that names them."""
