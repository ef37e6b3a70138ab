package config

// The ports that Kubernetes listens on. The file cannot change them.
const (
	APIPort               = 6443
	EtcdClientPort        = 2379
	EtcdPeerPort          = 2380
	EtcdMetricsPort       = 2381
	KubeletHealthPort     = 10248
	KubeletPort           = 10250
	ControllerManagerPort = 10257
	SchedulerPort         = 10259
	// CalicoVXLANPort carries Calico's traffic between nodes, over UDP.
	CalicoVXLANPort = 4789
)
