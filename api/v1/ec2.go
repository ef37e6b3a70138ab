package v1

// EC2 holds the settings of the ec2 provider.
type EC2 struct {
	// The region.
	Region string `json:"region"`
	// A profile of the AWS configuration files. By default the usual environment variables and files are used.
	Profile string `json:"profile,omitempty"`
	// The ARN of a role to assume for every call.
	Role string `json:"role,omitempty"`
	// The zones that each pool is spread over. The default is the region's first three, or those of vpc.subnets.
	Zones []string `json:"zones,omitempty"`
	// A VPC that exists. By default Strake makes one in network.cidr, whose default is 10.0.0.0/16.
	VPC *EC2VPC `json:"vpc,omitempty"`
	// The id of a security group that exists, in place of those that Strake makes for the nodes. It is never changed:
	// the plan warns of each rule of access and firewall that it lacks.
	SecurityGroup string `json:"securityGroup,omitempty"`
	// A second network, with no route out, in which every node gets one more interface. Kubernetes stays on the first.
	PrivateNetwork *EC2PrivateNetwork `json:"privateNetwork,omitempty"`
}

// EC2VPC is a VPC that exists. Strake changes and deletes nothing of it. It has an id or a name.
type EC2VPC struct {
	// Its id, or default for the region's default VPC.
	ID string `json:"id,omitempty"`
	// Its Name tag.
	Name string `json:"name,omitempty"`
	// The subnets to use, by id or Name tag. The default is all. One with a route to an internet gateway is public.
	Subnets []string `json:"subnets,omitempty"`
}

// EC2PrivateNetwork is the nodes' second network, in the same VPC. It has cidr or subnets.
type EC2PrivateNetwork struct {
	// Its range, outside network.cidr, in a VPC that Strake makes. The zones share it evenly; with fixed addresses,
	// only those that have nodes do.
	CIDR string `json:"cidr,omitempty"`
	// Subnets of the existing VPC, by id or Name tag, one for each zone that has nodes.
	Subnets []string `json:"subnets,omitempty"`
	// The id of a security group that exists, in place of the one that Strake makes.
	SecurityGroup string `json:"securityGroup,omitempty"`
	// Rules of the group that Strake makes, by name. The nodes can always reach one another.
	Firewall map[string]Rule `json:"firewall,omitempty"`
}

// EC2Node holds the settings of a node that only EC2 has.
type EC2Node struct {
	// The zone. By default a pool's nodes are spread over provider.ec2.zones.
	Zone string `json:"zone,omitempty"`
	// A subnet of the existing VPC, by id or Name tag.
	Subnet string `json:"subnet,omitempty"`
	// Whether it has a public IPv4 address. The default is true, but for a private subnet of an existing VPC. Without
	// one it goes into a private subnet, behind a NAT gateway, and is reached through ssh.bastion.
	PublicIPv4 *bool `json:"publicIPv4,omitempty"`
	// Whether it has an IPv6 address too.
	IPv6 *bool `json:"ipv6,omitempty"`
	// An Elastic IP of yours for one node, by address or allocation id. Strake never releases it.
	ElasticIP string `json:"elasticIP,omitempty"`
	// One node's fixed address in provider.ec2.privateNetwork.
	PrivateNetworkAddress string `json:"privateNetworkAddress,omitempty"`
	// The ids of more security groups to join. They are never changed.
	SecurityGroups []string `json:"securityGroups,omitempty"`
	// False lets it pass on traffic for other addresses, as a pod network without a tunnel needs. The default is true.
	SourceDestCheck *bool `json:"sourceDestCheck,omitempty"`

	// What a type must offer beside machine.cpu, machine.memory and machine.arch.
	Requirements EC2Requirements `json:"requirements,omitzero"`
	// Who may own the image: account ids, self or amazon. The default is Debian and Canonical, and for an image that
	// is given by id or by a name pattern also self.
	ImageOwners []string `json:"imageOwners,omitempty"`
	// The system's disk, whose size is machine.rootDisk.
	RootVolume EC2RootVolume `json:"rootVolume,omitzero"`

	// The name of a key pair that exists. It opens the image's own account; Strake does not need it.
	KeyPair string `json:"keyPair,omitempty"`
	// A public key file to import as the key pair.
	KeyPairFile string `json:"keyPairFile,omitempty"`
	// The name or ARN of an instance profile that exists.
	InstanceProfile string `json:"instanceProfile,omitempty"`
	// Policies for a role and instance profile that Strake makes: ARNs, or names of AWS's own.
	Policies []string `json:"policies,omitempty"`
	// How many hops the metadata service's tokens travel. The default is 1, which keeps them from pods; 2 lets pods use
	// the node's role. IMDSv2 is always required.
	MetadataHopLimit int `json:"metadataHopLimit,omitempty"`
	// Makes EC2 refuse to stop it. Strake lifts this for a stop, a resize or a deletion of its own.
	StopProtection *bool `json:"stopProtection,omitempty"`
	// Makes EC2 refuse to terminate it. It implies protect.
	TerminationProtection *bool `json:"terminationProtection,omitempty"`
}

// EC2Requirements narrow the types that may be chosen for a node.
type EC2Requirements struct {
	// current (the default), previous or any.
	Generation EC2Generation `json:"generation,omitempty"`
	// The accepted kinds of support for the Elastic Network Adapter. The default is required and supported.
	ENA []EC2ENA `json:"ena,omitempty"`
	// The fewest network interfaces that it must allow.
	Interfaces int `json:"interfaces,omitempty"`
	// True takes only a type with exactly machine.cpu and machine.memory. By default a larger one may stand in.
	Exact *bool `json:"exact,omitempty"`
}

// EC2Generation selects instance types by age.
type EC2Generation string

// Options lists the generations.
func (EC2Generation) Options() []string { return []string{"current", "previous", "any"} }

// EC2ENA is a type's support for the Elastic Network Adapter.
type EC2ENA string

// Options lists the kinds of support.
func (EC2ENA) Options() []string { return []string{"required", "supported", "unsupported"} }

// EC2RootVolume is the EBS volume that holds the system.
type EC2RootVolume struct {
	// gp3 (the default), gp2, io1, io2 or standard.
	Type string `json:"type,omitempty"`
	// I/O operations a second, for gp3, io1 and io2.
	IOPS int `json:"iops,omitempty"`
	// MiB a second, for gp3.
	Throughput int `json:"throughput,omitempty"`
	// Whether it is encrypted. A new machine's is by default. Setting true replaces a machine whose root volume is not.
	Encrypted *bool `json:"encrypted,omitempty"`
	// The id, alias or ARN of the KMS key. It implies encrypted.
	KMSKey string `json:"kmsKey,omitempty"`
}

// EC2Disk holds the settings of a disk that only EC2 has.
type EC2Disk struct {
	// I/O operations a second, for gp3. Required for io1 and io2.
	IOPS int `json:"iops,omitempty"`
	// MiB a second, for gp3.
	Throughput int `json:"throughput,omitempty"`
	// The id, alias or ARN of the KMS key. It implies encrypted.
	KMSKey string `json:"kmsKey,omitempty"`
	// The name that it is attached as, such as sdf. The default is the first free one. The guest finds it by serial.
	DeviceName string `json:"deviceName,omitempty"`
	// Tags for this volume alone, such as Name.
	Tags map[string]string `json:"tags,omitempty"`
}
