package connect

// The keys of System.Marks. Each is written last in its step.
const (
	// MarkShared has the settings that were last uploaded for kubeadm.
	MarkShared = "shared"
	// MarkSystem has those that kube-proxy and CoreDNS were last seen ready with.
	MarkSystem = "system"
)
