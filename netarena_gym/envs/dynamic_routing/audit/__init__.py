"""What the routers' running configurations show: the causes that are left, the changes, and the controls given up."""
