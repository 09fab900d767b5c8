"""The emulated data plane: the Pods' network namespaces, their programs, CoreDNS, and the shell of `exec`."""
