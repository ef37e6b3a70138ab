package awssim

import (
	"cmp"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/strake-k8s/strake/internal/sandbox"
)

// Region holds the regional resources. Its methods need the lock. Those that look an object up return nil for
// none, and what they return is for reading.
type Region struct {
	*Sim

	Name  string
	Zones []Zone

	objects map[string]*object
	kinds   []*kind
	seq     int
	made    *object // the first since Plant began
	rates   map[string]tokens
	replies map[string]reply

	vpcs          *table[*VPC]
	subnets       *table[*Subnet]
	gateways      *table[*gateway]
	egressOnly    *table[*gateway]
	nats          *table[*natGateway]
	routeTables   *table[*routeTable]
	addresses     *table[*address]
	groups        *table[*SecurityGroup]
	rules         *table[*rule]
	interfaces    *table[*Interface]
	keyPairs      *table[*KeyPair]
	images        *table[*Image]
	instances     *table[*Instance]
	volumes       *table[*volume]
	templates     *table[*LaunchTemplate]
	loadBalancers *table[*loadBalancer]
	classics      *table[*classicBalancer]
	targetGroups  *table[*targetGroup]
	listeners     *table[*listener]

	types      []*InstanceType
	vcpus      map[Quota]int
	parameters map[string]string
	releases   int
}

// Zone is an availability zone.
type Zone struct {
	Name   string `xml:"zoneName"`
	ID     string `xml:"zoneId"`
	Region string `xml:"regionName"`
	State  string `xml:"zoneState"`
	Type   string `xml:"zoneType"`
	OptIn  string `xml:"optInStatus"`
}

func (z Zone) fields() fields {
	return fields{
		"zone-name": {z.Name}, "zone-id": {z.ID}, "region-name": {z.Region}, "state": {z.State},
		"zone-type": {z.Type}, "opt-in-status": {z.OptIn},
	}
}

// regions holds the letters of each region's zones, in the order of their ids. A gap is a zone that the account lacks.
var regions = map[string]string{
	"us-east-1": "cdeafb", "us-east-2": "abc", "us-west-1": "a c", "us-west-2": "bacd", "ca-central-1": "ab d", "sa-east-1": "abc",
	"eu-west-1": "cab", "eu-west-2": "cab", "eu-west-3": "abc", "eu-central-1": "cab", "eu-central-2": "abc", "eu-north-1": "abc",
	"eu-south-1": "abc", "eu-south-2": "abc", "ap-south-1": "acb", "ap-northeast-1": "cd a", "ap-northeast-2": "abcd",
	"ap-northeast-3": "bca", "ap-southeast-1": "bac", "ap-southeast-2": "acb", "af-south-1": "abc", "me-central-1": "abc",
}

// Region returns a region, or nil if AWS has none of that name. It needs the lock.
func (sim *Sim) Region(name string) *Region {
	if sim.regions[name] != nil || regions[name] == "" {
		return sim.regions[name]
	}
	r := &Region{
		Sim: sim, Name: name, objects: map[string]*object{}, rates: map[string]tokens{}, replies: map[string]reply{},
		types: instanceTypes(), vcpus: map[Quota]int{}, parameters: map[string]string{},
	}
	short := strings.NewReplacer("north", "n", "south", "s", "east", "e", "west", "w", "central", "c", "-", "").Replace(name)
	for i, letter := range regions[name] {
		if letter != ' ' {
			r.Zones = append(r.Zones, Zone{name + string(letter), short + "-az" + strconv.Itoa(i+1), name, "available", "availability-zone", "opt-in-not-required"})
		}
	}
	slices.SortFunc(r.Zones, func(a, b Zone) int { return cmp.Compare(a.Name, b.Name) })
	r.makeTables()
	r.publish()
	r.makeDefaultVPC()
	sim.regions[name] = r
	return r
}

func (r *Region) makeTables() {
	k := func(name, prefix, absent, param, set string, maxPage int) kind {
		r.kinds = append(r.kinds, &kind{name, prefix, absent, param, set, maxPage})
		return *r.kinds[len(r.kinds)-1]
	}
	r.vpcs = newTable[*VPC](r, k("vpc", "vpc", "InvalidVpcID.NotFound", "VpcId", "vpcSet", 1000))
	r.subnets = newTable[*Subnet](r, k("subnet", "subnet", "InvalidSubnetID.NotFound", "SubnetId", "subnetSet", 1000))
	r.gateways = newTable[*gateway](r, k("internet-gateway", "igw", "InvalidInternetGatewayID.NotFound", "InternetGatewayId", "internetGatewaySet", 1000))
	r.egressOnly = newTable[*gateway](r, k("egress-only-internet-gateway", "eigw", "InvalidGatewayID.NotFound", "EgressOnlyInternetGatewayId", "egressOnlyInternetGatewaySet", 255))
	r.nats = newTable[*natGateway](r, k("natgateway", "nat", "NatGatewayNotFound", "NatGatewayId", "natGatewaySet", 1000))
	r.routeTables = newTable[*routeTable](r, k("route-table", "rtb", "InvalidRouteTableID.NotFound", "RouteTableId", "routeTableSet", 100))
	r.addresses = newTable[*address](r, k("elastic-ip", "eipalloc", "InvalidAllocationID.NotFound", "AllocationId", "addressesSet", 0))
	r.groups = newTable[*SecurityGroup](r, k("security-group", "sg", "InvalidGroup.NotFound", "GroupId", "securityGroupInfo", 1000))
	r.rules = newTable[*rule](r, k("security-group-rule", "sgr", "InvalidSecurityGroupRuleId.NotFound", "SecurityGroupRuleId", "securityGroupRuleSet", 1000))
	r.interfaces = newTable[*Interface](r, k("network-interface", "eni", "InvalidNetworkInterfaceID.NotFound", "NetworkInterfaceId", "networkInterfaceSet", 1000))
	r.keyPairs = newTable[*KeyPair](r, k("key-pair", "key", "InvalidKeyPair.NotFound", "KeyPairId", "keySet", 0))
	r.images = newTable[*Image](r, k("image", "ami", "InvalidAMIID.NotFound", "ImageId", "imagesSet", 1000))
	r.instances = newTable[*Instance](r, k("instance", "i", "InvalidInstanceID.NotFound", "InstanceId", "reservationSet", 1000))
	r.volumes = newTable[*volume](r, k("volume", "vol", "InvalidVolume.NotFound", "VolumeId", "volumeSet", 1000))
	r.templates = newTable[*LaunchTemplate](r, k("launch-template", "lt", "InvalidLaunchTemplateId.NotFound", "LaunchTemplateId", "launchTemplates", 200))
	r.loadBalancers = newTable[*loadBalancer](r, kind{name: "load-balancer", absent: "LoadBalancerNotFound"})
	r.classics = newTable[*classicBalancer](r, kind{name: "classic-load-balancer", absent: "LoadBalancerNotFound"})
	r.targetGroups = newTable[*targetGroup](r, kind{name: "target-group", absent: "TargetGroupNotFound"})
	r.listeners = newTable[*listener](r, kind{name: "listener", absent: "ListenerNotFound"})
}

// zone finds a zone by its name or its id.
func (r *Region) zone(name string) (Zone, error) {
	var names []string
	for _, z := range r.Zones {
		if z.Name == name || z.ID == name {
			return z, nil
		}
		names = append(names, z.Name)
	}
	return Zone{}, invalid("Value (%s) for parameter availabilityZone is invalid. The following availability zones can be used: %s.", name, strings.Join(names, ", "))
}

func (c *Call) describeZones() (any, error) {
	var zones []Zone
	for _, name := range slices.Concat(c.Params.Strings("ZoneName"), c.Params.Strings("ZoneId")) {
		z, err := c.zone(name)
		if err != nil {
			return nil, invalid("Invalid availability zone: [%s]", name)
		}
		zones = append(zones, z)
	}
	if zones == nil {
		zones = c.Zones
	}
	return describeFixed(c, "availabilityZoneInfo", zones, Zone{}, 0, 0)
}

// describeTopology lists no instance, as EC2 does for all types but those of the largest accelerators and for HPC.
func (c *Call) describeTopology() (any, error) {
	_, err := c.instances.findAll(c, c.Params.Strings("InstanceId"))
	return XML{"instanceSet": XML{}}, err
}

func (sim *Sim) ec2Service() Service {
	actions := map[string]Action{
		"DescribeAvailabilityZones": {Do: (*Call).describeZones},
		"DescribeInstanceTopology":  {Do: (*Call).describeTopology},
		"CreateTags":                {Do: (*Call).createTags, Needs: "ResourceId Tag"},
		"DeleteTags":                {Do: (*Call).deleteTags, Needs: "ResourceId"},
		"DescribeTags":              {Do: (*Call).describeTags},
	}
	for _, more := range []map[string]Action{
		vpcActions(), subnetActions(), gatewayActions(), routeActions(), addressActions(), groupActions(), interfaceActions(),
		keyPairActions(), catalogActions(), instanceActions(), attributeActions(), volumeActions(), templateActions(),
	} {
		maps.Copy(actions, more)
	}
	return Service{
		Name: "ec2", Protocol: EC2Query, Actions: actions,
		Access:    func(c *Call) []Access { return ec2Access(c, actions[c.Action]) },
		Resources: sim.regionalResources,
	}
}

// regionalResources covers the load balancers too. A group's rules count as part of the group.
func (sim *Sim) regionalResources() []sandbox.Resource {
	var all []sandbox.Resource
	for _, r := range sim.regions {
		for _, o := range r.objects {
			if o.builtin || o.ended || o.kind == &r.rules.kind {
				continue
			}
			service := "ec2:"
			if o.kind.set == "" {
				service = "elasticloadbalancing:"
			}
			all = append(all, sandbox.Resource{Kind: service + o.kind.name, ID: o.id, Name: o.Tags["Name"], Tags: o.Tags.clone()})
		}
	}
	return all
}

// reply is what a client token stands for. The result points at live objects, so a replay shows them as they are.
type reply struct {
	params string
	result any
}

// runEC2 applies what all of EC2's actions share: dry runs, tags on create and client tokens.
func (c *Call) runEC2(action Action) (any, error) {
	if err := c.checkTagSpecifications(c.Params, action.makes); err != nil {
		return nil, err
	}
	if c.Params.Bool("DryRun") {
		return nil, Errorf(http.StatusPreconditionFailed, "DryRunOperation", "Request would have succeeded, but DryRun flag is set.")
	}
	token := c.Params.Str("ClientToken")
	if token == "" {
		return action.Do(c)
	}
	if len(token) > 64 || strings.ContainsFunc(token, func(r rune) bool { return r > unicode.MaxASCII }) {
		return nil, invalid("Value (%s) for parameter clientToken is invalid. It takes at most 64 ASCII characters.", token)
	}
	key, params := c.Action+" "+token, digest([]byte(c.Params.String()))
	if subnet := c.Subnet(cmp.Or(c.Params.Str("SubnetId"), c.Params.Str("NetworkInterface.1.SubnetId"))); subnet != nil && c.Action == "RunInstances" {
		key += " " + subnet.Zone // A launch's token holds for one zone.
	}
	if earlier, ok := c.replies[key]; ok {
		if earlier.params != params {
			return nil, refuse("IdempotentParameterMismatch", "Arguments on this idempotent request are inconsistent with arguments used in previous request(s).")
		}
		if made, ok := earlier.result.(*reservation); ok && made.Instances[0].gone {
			return nil, refuse("IdempotentInstanceTerminated",
				"The client token you have provided is associated with a terminated instance. Please use a different client token.")
		}
		return earlier.result, nil
	}
	result, err := action.Do(c)
	if err == nil {
		c.replies[key] = reply{params, result}
	}
	return result, err
}

// tags returns the tags that a call puts on what it makes of a kind.
func (c *Call) tags(kind string) Tags { return tagsFor(c.Params, kind) }
