package v1

// EKS holds the settings of the eks provider.
type EKS struct {
	// The region.
	Region string `json:"region"`
	// A profile of the AWS configuration files. By default the usual environment variables and files are used.
	Profile string `json:"profile,omitempty"`
	// The URL of an HTTP proxy through which Strake and its kubeconfigs reach AWS and the cluster. Nodes do not use it.
	Proxy string `json:"proxy,omitempty"`
	// The ARN of a role that Strake assumes for all calls to EKS and to the cluster, and so its first administrator.
	CreationRole string `json:"creationRole,omitempty"`
	// The ARN of the control plane's role. By default Strake makes one. It cannot change later.
	ClusterRole string `json:"clusterRole,omitempty"`
	// The ARN of the role of the pools' nodes. By default Strake makes one.
	NodeRole string `json:"nodeRole,omitempty"`
	// More policies for the node roles that Strake makes: ARNs, or names of AWS's own.
	NodePolicies []string `json:"nodePolicies,omitempty"`
	// A VPC that exists. By default Strake makes one in network.cidr, with public and private subnets.
	VPC *EKSVPC `json:"vpc,omitempty"`
	// The zones of the VPC that Strake makes, at least two. The default is the first three that EKS supports.
	Zones []string `json:"zones,omitempty"`
	// From where the Kubernetes API can be reached.
	Endpoint EKSEndpoint `json:"endpoint,omitzero"`
	// The control plane's logs to send to CloudWatch.
	Logs []EKSLog `json:"logs,omitempty"`
	// The ARN of a KMS key that encrypts Secrets. It can be added later, and never changed or removed.
	SecretsKey string `json:"secretsKey,omitempty"`
	// Makes EKS refuse to delete the cluster.
	DeletionProtection bool `json:"deletionProtection,omitempty"`
	// Tags for the EKS cluster alone, beside defaults.tags.
	ClusterTags map[string]string `json:"clusterTags,omitempty"`
	// The control plane's security group.
	ClusterSecurityGroup EKSSecurityGroup `json:"clusterSecurityGroup,omitzero"`
	// The nodes' security group.
	NodeSecurityGroup EKSSecurityGroup `json:"nodeSecurityGroup,omitzero"`

	// Where the cluster looks up principals: api (access entries, the default), config-map (aws-auth) or both. It can
	// move from config-map towards api, and never back.
	Authentication EKSAuthentication `json:"authentication,omitempty"`
	// IAM roles and users that may use the cluster, by ARN.
	Principals map[string]EKSPrincipal `json:"principals,omitempty"`
	// Registers the cluster's issuer with IAM. A service account with irsa does so too.
	OIDCProvider bool `json:"oidcProvider,omitempty"`
	// Service accounts that act as IAM roles, by NAMESPACE/NAME.
	ServiceAccounts map[string]EKSServiceAccount `json:"serviceAccounts,omitempty"`

	// Settings of the vpc-cni add-on.
	VPCCNI EKSVPCCNI `json:"vpcCNI,omitzero"`
	// EKS's managed add-ons, by name. vpc-cni, kube-proxy and coredns are there unless they are turned off.
	Addons map[string]EKSAddon `json:"addons,omitempty"`
	// Fargate profiles, by name.
	Fargate map[string]EKSFargate `json:"fargate,omitempty"`
	// Storage classes on EBS, by name. They bring the aws-ebs-csi-driver add-on.
	StorageClasses map[string]EKSStorageClass `json:"storageClasses,omitempty"`
	// Installs Karpenter, with all that it needs in AWS.
	Karpenter *Karpenter `json:"karpenter,omitempty"`
}

// EKSVPC is a VPC that exists. Strake changes nothing of it.
type EKSVPC struct {
	// Its id, or default for the region's default VPC.
	ID string `json:"id"`
	// The ids of the subnets to use, in at least two zones. The default is all that EKS supports. A subnet counts as
	// public if it has a route to an internet gateway.
	Subnets []string `json:"subnets,omitempty"`
}

// EKSEndpoint says from where the Kubernetes API can be reached.
type EKSEndpoint struct {
	// From the internet, for the sources under access.api. The default is true.
	Public *bool `json:"public,omitempty"`
	// From within the VPC. The default is true, so that nodes need not be under access.api.
	Private *bool `json:"private,omitempty"`
}

// EKSLog is a log of the control plane.
type EKSLog string

// Options lists the logs.
func (EKSLog) Options() []string {
	return []string{"api", "audit", "authenticator", "controllerManager", "scheduler"}
}

// EKSSecurityGroup is the control plane's or the nodes' security group.
type EKSSecurityGroup struct {
	// A group that exists, in place of the one that Strake makes. Its rules and tags are left alone.
	ID string `json:"id,omitempty"`
	// More rules, by name.
	Rules map[string]Rule `json:"rules,omitempty"`
	// Tags for this group alone, beside defaults.tags.
	Tags map[string]string `json:"tags,omitempty"`
}

// EKSAuthentication says where a cluster looks up principals.
type EKSAuthentication string

// The places where a cluster looks up principals.
const (
	EKSAuthConfigMap EKSAuthentication = "config-map"
	EKSAuthBoth      EKSAuthentication = "both"
	EKSAuthAPI       EKSAuthentication = "api"
)

// Options lists the places, in the order in which a cluster can move through them.
func (EKSAuthentication) Options() []string {
	return options(EKSAuthConfigMap, EKSAuthBoth, EKSAuthAPI)
}

// EKSPrincipal says who an IAM role or user is in the cluster.
type EKSPrincipal struct {
	// Its name in Kubernetes. By default EKS derives one from the ARN.
	Username string `json:"username,omitempty"`
	// Its groups in Kubernetes. In an access entry, system:masters becomes AmazonEKSClusterAdminPolicy.
	Groups []string `json:"groups,omitempty"`
	// EKS's access policies, by a name such as AmazonEKSViewPolicy.
	Policies map[string]EKSAccessScope `json:"policies,omitempty"`
	// Marks the role of nodes that Strake does not manage. It takes nothing else.
	Node bool `json:"node,omitempty"`
}

// EKSAccessScope says where an access policy holds.
type EKSAccessScope struct {
	// The default is the whole cluster.
	Namespaces []string `json:"namespaces,omitempty"`
}

// EKSServiceAccount gives a service account an IAM role: one that exists, or one that Strake makes with the policies.
type EKSServiceAccount struct {
	// The ARN of a role that exists.
	Role string `json:"role,omitempty"`
	// Policies to attach: ARNs, or names of AWS's own.
	Policies []string `json:"policies,omitempty"`
	// A policy document.
	Policy Object `json:"policy,omitempty"`
	// Uses IAM roles for service accounts in place of EKS Pod Identity, as pods on Fargate must.
	IRSA bool `json:"irsa,omitempty"`
	// Whether Strake makes the ServiceAccount object. The default is true with irsa, which needs its annotation.
	Create *bool `json:"create,omitempty"`
}

// EKSVPCCNI holds settings of the VPC CNI. One that is left out keeps the add-on's own default.
type EKSVPCCNI struct {
	// Spare network interfaces on each node: WARM_ENI_TARGET.
	WarmENITarget *int `json:"warmENITarget,omitempty"`
	// Spare addresses on each node: WARM_IP_TARGET.
	WarmIPTarget *int `json:"warmIPTarget,omitempty"`
	// Spare prefixes on each node: WARM_PREFIX_TARGET.
	WarmPrefixTarget *int `json:"warmPrefixTarget,omitempty"`
	// Gives nodes whole prefixes: ENABLE_PREFIX_DELEGATION.
	PrefixDelegation *bool `json:"prefixDelegation,omitempty"`
	// Makes it an IPv6 cluster, in an existing VPC with IPv6 subnets. It cannot change later.
	IPv6 bool `json:"ipv6,omitempty"`
	// Security groups for pods: ENABLE_POD_ENI.
	PodENI *bool `json:"podENI,omitempty"`
	// Lets the kubelet probe pods that have security groups: DISABLE_TCP_EARLY_DEMUX.
	DisableTCPEarlyDemux *bool `json:"disableTCPEarlyDemux,omitempty"`
	// Takes pods' subnets from ENIConfig objects: AWS_VPC_K8S_CNI_CUSTOM_NETWORK_CFG.
	CustomNetwork *bool `json:"customNetwork,omitempty"`
	// The node label that names its ENIConfig: ENI_CONFIG_LABEL_DEF.
	ENIConfigLabel string `json:"eniConfigLabel,omitempty"`
	// Leaves source NAT to a gateway: AWS_VPC_K8S_CNI_EXTERNALSNAT.
	ExternalSNAT *bool `json:"externalSNAT,omitempty"`
	// NodePort Services on the primary interface: AWS_VPC_CNI_NODE_PORT_SUPPORT.
	NodePortSupport *bool `json:"nodePortSupport,omitempty"`
	// Lets the CNI set the reverse path filter: AWS_VPC_K8S_CNI_CONFIGURE_RPFILTER. Only versions before v1.15 have it.
	ConfigureRPFilter *bool `json:"configureRPFilter,omitempty"`
	// The interfaces' MTU, from 576 to 9001: AWS_VPC_ENI_MTU.
	MTU *int `json:"mtu,omitempty"`
	// Up to four characters that begin the names of pods' interfaces: AWS_VPC_K8S_CNI_VETHPREFIX.
	VethPrefix string `json:"vethPrefix,omitempty"`
	// DEBUG, INFO, WARN, ERROR or FATAL: AWS_VPC_K8S_CNI_LOGLEVEL.
	LogLevel EKSLogLevel `json:"logLevel,omitempty"`
	// A path, stdout or stderr: AWS_VPC_K8S_CNI_LOG_FILE.
	LogFile string `json:"logFile,omitempty"`
	// Runs the CNI's main container privileged. The add-on has no such setting, so Strake patches its DaemonSet.
	Privileged bool `json:"privileged,omitempty"`
}

// EKSLogLevel is a log level of the VPC CNI.
type EKSLogLevel string

// Options lists the levels.
func (EKSLogLevel) Options() []string { return []string{"DEBUG", "INFO", "WARN", "ERROR", "FATAL"} }

// EKSAddon is one of EKS's managed add-ons.
type EKSAddon struct {
	// False leaves out an add-on that Strake would install by itself.
	Enabled *bool `json:"enabled,omitempty"`
	// A version such as v1.20.4-eksbuild.1. Without one, it gets EKS's default, and moves only with an upgrade.
	Version string `json:"version,omitempty"`
	// Its configuration values.
	Configuration Object `json:"configuration,omitempty"`
	// The ARN of a role for its service account, through IRSA. For Pod Identity, use serviceAccounts.
	Role string `json:"role,omitempty"`
}

// EKSFargate is a Fargate profile. Any change replaces it.
type EKSFargate struct {
	// Up to five kinds of pod that run on Fargate.
	Selectors []EKSSelector `json:"selectors"`
	// The ids of private subnets. The default is the cluster's.
	Subnets []string `json:"subnets,omitempty"`
	// The ARN of the pod execution role. By default Strake makes one.
	Role string `json:"role,omitempty"`
}

// EKSSelector selects pods.
type EKSSelector struct {
	// Their namespace. It may hold * and ?.
	Namespace string `json:"namespace"`
	// Up to five labels that they must have.
	Labels map[string]string `json:"labels,omitempty"`
}

// EBSType is a kind of EBS volume.
type EBSType string

// Options lists the kinds.
func (EBSType) Options() []string {
	return []string{"gp3", "gp2", "io1", "io2", "sc1", "st1", "standard"}
}

// EKSStorageClass is a StorageClass of the EBS CSI driver.
type EKSStorageClass struct {
	// The kind of volume. The default is gp3.
	Type EBSType `json:"type,omitempty"`
	// Makes it the cluster's default class.
	Default bool `json:"default,omitempty"`
	// Whether volumes are encrypted. The default is true for a new class. One that exists keeps what it has.
	Encrypted *bool `json:"encrypted,omitempty"`
	// The ARN of the KMS key that encrypts them.
	KMSKey string `json:"kmsKey,omitempty"`
	// I/O operations a second for each GiB, for io1, io2 and gp3.
	IOPSPerGB int `json:"iopsPerGB,omitempty"`
	// The zones that volumes may be made in. The default is any.
	Zones []string `json:"zones,omitempty"`
	// Whether claims can grow.
	AllowVolumeExpansion *bool `json:"allowVolumeExpansion,omitempty"`
	// Options for mount.
	MountOptions []string `json:"mountOptions,omitempty"`
	// Delete (the default) or Retain.
	ReclaimPolicy ReclaimPolicy `json:"reclaimPolicy,omitempty"`
	// WaitForFirstConsumer (the default) or Immediate.
	VolumeBindingMode VolumeBindingMode `json:"volumeBindingMode,omitempty"`
	// Labels of the object.
	Labels map[string]string `json:"labels,omitempty"`
	// Annotations of the object.
	Annotations map[string]string `json:"annotations,omitempty"`
}

// ReclaimPolicy says what becomes of a volume whose claim is deleted.
type ReclaimPolicy string

// Options lists the policies.
func (ReclaimPolicy) Options() []string { return []string{"Delete", "Retain"} }

// VolumeBindingMode says when a volume is made.
type VolumeBindingMode string

// Options lists the modes.
func (VolumeBindingMode) Options() []string { return []string{"WaitForFirstConsumer", "Immediate"} }

// Karpenter holds what Karpenter launches nodes from.
type Karpenter struct {
	// EC2NodeClass specs, by name. Strake fills in the role, subnets and security groups where they are left out.
	NodeClasses map[string]Object `json:"nodeClasses,omitempty"`
	// NodePool specs, by name.
	NodePools map[string]Object `json:"nodePools,omitempty"`
	// An oci:// mirror of its chart, or a folder. The default is STRAKE_KARPENTER_CHART, or else the public chart.
	Chart string `json:"chart,omitempty"`
	// Values for its chart, merged over Strake's.
	Values Object `json:"values,omitempty"`
}
