"""A cluster as pure data: its objects, the programs in its images, and the Pods that follow from them."""
