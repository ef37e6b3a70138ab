package connect

// Objects reads and repairs what Strake and kubeadm put into the cluster.
type Objects interface{}
