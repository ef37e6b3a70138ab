package v1

// EKSPool holds the settings of a pool that only EKS has.
type EKSPool struct {
	// False makes an Auto Scaling group that Strake rolls itself, in place of a managed node group.
	Managed *bool `json:"managed,omitempty"`
	// Up to 20 instance types for a managed group, in place of machine.type, whose default is t3.medium.
	InstanceTypes []string `json:"instanceTypes,omitempty"`
	// A Kubernetes version that holds the pool back. The default is kubernetes.version.
	Version string `json:"version,omitempty"`
	// The kind of image, by EKS's name. The default is standard AL2023 for the machine's architecture.
	AMIType EKSAMIType `json:"amiType,omitempty"`
	// An image of that kind: an AMI's id, or ssm: and the name of a parameter that holds one. The default is the
	// recommended image when the pool is made or upgraded, or `apply --replace POOL` asks for it.
	AMI string `json:"ami,omitempty"`
	// The release of EKS's image for a managed group, such as 1.34.1-20251108.
	Release string `json:"release,omitempty"`
	// The root volume, or Bottlerocket's data volume. Its size is machine.rootDisk, by default 20Gi.
	RootVolume EKSVolume `json:"rootVolume,omitzero"`
	// The most to pay for an hour of a spot instance, in dollars. Not for a managed group.
	SpotPrice string `json:"spotPrice,omitempty"`

	// The ids of the nodes' subnets. The default is the cluster's private ones, or its public ones if it has no other.
	Subnets []string `json:"subnets,omitempty"`
	// Puts the nodes in the cluster's public subnets.
	Public bool `json:"public,omitempty"`
	// Whether each node gets a public address. By default its subnet decides.
	PublicIP *bool `json:"publicIP,omitempty"`
	// The id of a security group in place of the cluster's nodeSecurityGroup.
	SecurityGroup string `json:"securityGroup,omitempty"`
	// The ids of more security groups.
	ExtraSecurityGroups []string `json:"extraSecurityGroups,omitempty"`
	// SSH to the nodes.
	RemoteAccess EKSRemoteAccess `json:"remoteAccess,omitzero"`

	// The ARN of the nodes' role. The default is the cluster's nodeRole.
	Role string `json:"role,omitempty"`
	// The name of an instance profile that exists, in place of role. Not for a managed group.
	InstanceProfile string `json:"instanceProfile,omitempty"`
	// The instance metadata service.
	Metadata EKSMetadata `json:"metadata,omitzero"`

	// More flags for the kubelet, such as --max-pods=58. Not for Bottlerocket.
	KubeletArgs []string `json:"kubeletArgs,omitempty"`
	// Merged over Strake's own: the spec of nodeadm's NodeConfig on AL2023, or Bottlerocket's settings.
	Bootstrap Object `json:"bootstrap,omitempty"`
	// Replaces all user data, so it has to join the node itself.
	UserDataOverride string `json:"userDataOverride,omitempty" strake:"multiline"`
	// A launch template that exists, in place of the one that Strake makes. Only for a managed group.
	LaunchTemplate *EKSLaunchTemplate `json:"launchTemplate,omitempty"`

	// Tags for the node group or Auto Scaling group alone, beside the pool's tags.
	GroupTags map[string]string `json:"groupTags,omitempty"`
	// Tags that the launch template gives, by the kind that gets them: instance, volume, network-interface or
	// spot-instances-request. Those under launch-template go on the template itself.
	TemplateTags map[string]map[string]string `json:"templateTags,omitempty"`
}

// EKSAMIType is a kind of node image.
type EKSAMIType string

// Options lists the kinds.
func (EKSAMIType) Options() []string {
	return []string{
		"AL2023_x86_64_STANDARD", "AL2023_ARM_64_STANDARD", "AL2023_x86_64_NVIDIA", "AL2023_ARM_64_NVIDIA",
		"AL2023_x86_64_NEURON", "BOTTLEROCKET_x86_64", "BOTTLEROCKET_ARM_64", "BOTTLEROCKET_x86_64_NVIDIA",
		"BOTTLEROCKET_ARM_64_NVIDIA", "BOTTLEROCKET_x86_64_FIPS", "BOTTLEROCKET_ARM_64_FIPS",
	}
}

// EKSVolume holds the settings of a node's volume.
type EKSVolume struct {
	// The kind of volume. The default is gp3.
	Type EBSType `json:"type,omitempty"`
	// I/O operations a second, for gp3, io1 and io2.
	IOPS int `json:"iops,omitempty"`
	// MiB a second, for gp3.
	Throughput int `json:"throughput,omitempty"`
	// Whether it is encrypted. The default is true.
	Encrypted *bool `json:"encrypted,omitempty"`
	// The ARN of the KMS key that encrypts it.
	KMSKey string `json:"kmsKey,omitempty"`
	// Leaves the volume behind when its node goes.
	Keep bool `json:"keep,omitempty"`
}

// EKSRemoteAccess lets people log in to nodes. It has at most one of keyName and publicKey.
type EKSRemoteAccess struct {
	// The name of an EC2 key pair that exists.
	KeyName string `json:"keyName,omitempty"`
	// An SSH public key, which becomes a key pair.
	PublicKey string `json:"publicKey,omitempty"`
	// The ids of security groups whose members may reach port 22, beside the sources under access.ssh.
	SecurityGroups []string `json:"securityGroups,omitempty"`
}

// EKSMetadata holds the settings of the instance metadata service.
type EKSMetadata struct {
	// Allows requests without a token (IMDSv1), with which any pod can take the node's role.
	AllowV1 bool `json:"allowV1,omitempty"`
	// How many hops a reply travels. The default for a new pool is 1, which keeps pods from the node's role; 2 reaches
	// them. A pool that was made with a default of 2 keeps that.
	HopLimit int `json:"hopLimit,omitempty"`
}

// EKSLaunchTemplate names a launch template. It has exactly one of id and name.
type EKSLaunchTemplate struct {
	// Its id.
	ID string `json:"id,omitempty"`
	// Its name.
	Name string `json:"name,omitempty"`
	// The number of its version. Changing it rolls the nodes.
	Version int `json:"version"`
}
