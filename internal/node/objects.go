package node

// Objects are those that kubeadm puts into the cluster.
type Objects interface{}
