package release

import "time"

// runtimeLTS is containerd's long-term release, with the runc and the CNI plugins that go with it.
var runtimeLTS = Runtime{Containerd: "2.3.7", Runc: "1.4.5", CNIPlugins: "1.9.1"}

// crictl talks only to containerd, so one version serves every row that has the same runtime.
const crictl = "1.37.0"

// addons serve every row.
var addons = Addons{
	MetricsServer: "v0.8.1", LocalPath: "v0.0.37", MetalLB: "v0.16.2",
	EBSDriver: "v1.63.0", UpCloudDriver: "v1.4.0", Provisioner: "v6.3.0", Attacher: "v4.12.0", Resizer: "v2.2.1", Registrar: "v2.17.0",
	UpCloudController: "v1.2.3", AWSLoadBalancerChart: "3.5.0",
}

// table has one row for each minor version, oldest first and with no gaps. docs/versions.md says how to add one.
var table = []Release{
	{
		Minor: "1.32", Patch: "1.32.13", EndOfLife: day(2026, time.February, 28), OldestContainerd: "1.6.36",
		EKS:  EKS{EndOfSupport: day(2026, time.March, 23), Karpenter: true},
		Etcd: "3.5.32-0", CoreDNS: "v1.11.3", Pause: "3.10", Busybox: "1.36.1-1",
		Runtime: runtimeLTS, Crictl: crictl, Addons: addons, AWSController: "v1.32.8",
		Charts: Charts{Cilium: "1.18.6", Calico: "v3.31.4", Flannel: "v0.27.4"},
	},
	{
		Minor: "1.33", Patch: "1.33.13", EndOfLife: day(2026, time.June, 28), OldestContainerd: "1.6.36",
		EKS:  EKS{EndOfSupport: day(2026, time.July, 29), Karpenter: true},
		Etcd: "3.5.32-0", CoreDNS: "v1.12.0", Pause: "3.10", Busybox: "1.36.1-1",
		Runtime: runtimeLTS, Crictl: crictl, Addons: addons, AWSController: "v1.33.4",
		Charts: Charts{Cilium: "1.18.6", Calico: "v3.31.4", Flannel: "v0.27.4"},
	},
	{
		Minor: "1.34", Patch: "1.34.3", EndOfLife: day(2026, time.October, 27), OldestContainerd: "1.6.39",
		EKS:  EKS{EndOfSupport: day(2026, time.December, 2), Karpenter: true},
		Etcd: "3.6.16-0", EtcdFloor: "3.5.32", CoreDNS: "v1.12.1", Pause: "3.10.1", Busybox: "1.36.1-1",
		Runtime: runtimeLTS, Crictl: crictl, Addons: addons, AWSController: "v1.34.3",
		Charts:  Charts{Cilium: "1.19.6", Calico: "v3.31.4", Flannel: "v0.27.4"},
		Changes: []Change{RemovedKubeletFlag("cloud-config"), RemovedKubeletFlag("register-schedulable")},
	},
	{
		Minor: "1.35", Patch: "1.35.4", EndOfLife: day(2027, time.February, 28), OldestContainerd: "1.7.28",
		EKS:  EKS{EndOfSupport: day(2027, time.March, 27), Karpenter: true},
		Etcd: "3.6.16-0", CoreDNS: "v1.13.1", Pause: "3.10.1", Busybox: "1.37.0-1",
		Runtime: runtimeLTS, Crictl: crictl, Addons: addons, AWSController: "v1.35.2",
		Charts: Charts{Cilium: "1.20.6", Calico: "v3.32.1", Flannel: "v0.28.9"},
		Changes: []Change{
			FailsOnCgroupV1, DeprecatesIPVS, NotInCondaForge,
			RemovedKubeadmGate("WaitForAllControlPlaneComponents"), RemovedKubeletFlag("pod-infra-container-image"),
		},
	},
	{
		Minor: "1.36", Patch: "1.36.3", EndOfLife: day(2027, time.June, 28), OldestContainerd: "2.2.0",
		EKS:  EKS{EndOfSupport: day(2027, time.August, 2), Karpenter: true},
		Etcd: "3.6.16-0", CoreDNS: "v1.14.2", Pause: "3.10.2", Busybox: "1.37.0-1",
		Runtime: runtimeLTS, Crictl: crictl, Addons: addons, AWSController: "v1.36.1",
		Charts:  Charts{Cilium: "1.20.6", Calico: "v3.32.1", Flannel: "v0.28.9"},
		Changes: []Change{NeedsEtcd36, RemovedKubeadmGate("ControlPlaneKubeletLocalMode")},
	},
	{
		Minor: "1.37", Patch: "1.37.2", EndOfLife: day(2027, time.October, 28), OldestContainerd: "2.3.0",
		Etcd: "3.7.3-0", EtcdFloor: "3.6.11", CoreDNS: "v1.14.6", Pause: "3.10.2", Busybox: "1.37.0-2",
		Runtime: runtimeLTS, Crictl: crictl, Addons: addons, AWSController: "v1.37.1",
		Charts: Charts{Cilium: "1.20.6", Calico: "v3.33.0", Flannel: "v0.28.9"},
		Changes: append(removedKubeletFlags(`application-metrics-count-limit boot-id-file container-hints containerd
			containerd-namespace enable-load-reader event-storage-age-limit event-storage-event-limit global-housekeeping-interval
			log-cadvisor-usage machine-id-file storage-driver-buffer-duration storage-driver-db storage-driver-host
			storage-driver-password storage-driver-secure storage-driver-table storage-driver-user`),
			RemovedKubeadmGate("NodeLocalCRISocket"), RemovedKubeadmGate("PublicKeysECDSA")),
	},
}

func day(year int, month time.Month, date int) time.Time {
	return time.Date(year, month, date, 0, 0, 0, 0, time.UTC)
}
