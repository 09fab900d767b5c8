"""The real etcd and kube-apiserver, and one environment's private view of them."""
