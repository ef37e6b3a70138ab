package config

import v1 "github.com/strake-k8s/strake/api/v1"

// Feature is a field that only some providers can honour, by its path in a node's settings or in the file.
type Feature string

// The features. A provider refuses each one that it does not list.
const (
	FeatureImage            Feature = "image"
	FeatureCPU              Feature = "machine.cpu"
	FeatureMemory           Feature = "machine.memory"
	FeatureCount            Feature = "count"
	FeatureAddress          Feature = "address"
	FeaturePrivateAddress   Feature = "privateAddress"
	FeatureDiskSize         Feature = "disks.*.size"
	FeatureDiskDevice       Feature = "disks.*.device"
	FeatureSSHPort          Feature = "ssh.port"
	FeatureHostKeys         Feature = "ssh.hostKeys"
	FeatureKnownHosts       Feature = "ssh.knownHosts"
	FeatureBastion          Feature = "ssh.bastion"
	FeatureInstallerUser    Feature = "ssh.installerUser"
	FeatureStopped          Feature = "stopped"
	FeatureAccessAPI        Feature = "access.api"
	FeatureAccessSSH        Feature = "access.ssh"
	FeatureLoadBalancers    Feature = "loadBalancers"
	FeatureFirewall         Feature = "firewall"
	FeatureTags             Feature = "tags"
	FeatureUserData         Feature = "userData"
	FeatureScale            Feature = "scale"
	FeatureMachineType      Feature = "machine.type"
	FeatureArch             Feature = "machine.arch"
	FeatureRootDisk         Feature = "machine.rootDisk"
	FeatureSpot             Feature = "machine.spot"
	FeatureDiskType         Feature = "disks.*.type"
	FeatureDiskEncrypted    Feature = "disks.*.encrypted"
	FeatureDiskKeep         Feature = "disks.*.keep"
	FeatureDiskEC2          Feature = "disks.*.ec2"
	FeatureMounts           Feature = "mounts"
	FeatureAPIAddress       Feature = "kubernetes.apiServer.address"
	FeatureServiceAddresses Feature = "kubernetes.loadBalancer.addresses"
	FeatureEC2              Feature = "ec2"
	FeatureEKS              Feature = "eks"
	FeatureDECORT           Feature = "decort"
)

// Rules are what one provider adds to the validation of a file.
type Rules struct {
	// Name is the provider's key in the file.
	Name    string
	Honours []Feature
	// Managed marks a provider that yields a cluster and no machines. All that Strake would do on a host or with kubeadm
	// is then refused, unless Allows names it.
	Managed bool
	// Allows are paths, written like features, that a managed provider honours: kubernetes.kubeadm, annotations.
	// A path may name part of a section. selfManagedFileFields and selfManagedNodeFields list what needs allowing.
	Allows []string
	// Defaults are the provider's own settings for nodes, which any level of the file overrides.
	Defaults v1.Settings
	// Complete fills in the provider's other defaults and reads the local files that its fields name, in place, just
	// before Check. Cluster.LocalPath and Cluster.ReadLocal are for that.
	Complete func(*Cluster) []Problem
	// Check returns the provider's own validation problems. It works offline, and also sees files that have other mistakes.
	Check func(*Cluster) []Problem
}

// Problem is one mistake that a provider found.
type Problem struct {
	// Node, if set, makes Path relative to that node. The mistake is then shown where the value was written: on the
	// node, on its pool or under defaults.
	Node string
	// Pool does the same for a pool, which may have no node.
	Pool    string
	Path    []string
	Message string
}
