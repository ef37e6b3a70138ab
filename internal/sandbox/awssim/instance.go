package awssim

import (
	"cmp"
	"slices"
	"strconv"
	"time"
)

const (
	pending      = "pending"
	running      = "running"
	shuttingDown = "shutting-down"
	terminated   = "terminated"
	stopping     = "stopping"
	stopped      = "stopped"
)

// Instance is a machine.
type Instance struct {
	object

	ID              string          `xml:"instanceId"`
	Image           string          `xml:"imageId"`
	Type            string          `xml:"instanceType"`
	Arch            string          `xml:"architecture"`
	State           State           `xml:"instanceState"`
	Reason          *reason         `xml:"stateReason"`
	Zone            string          `xml:"placement>availabilityZone"`
	Launched        string          `xml:"launchTime"`
	Index           int             `xml:"amiLaunchIndex"`
	Token           string          `xml:"clientToken,omitempty"`
	KeyName         string          `xml:"keyName,omitempty"`
	Lifecycle       string          `xml:"instanceLifecycle,omitempty"`
	Profile         *profileRef     `xml:"iamInstanceProfile"`
	Metadata        metadataOptions `xml:"metadataOptions"`
	RootDevice      string          `xml:"rootDeviceName"`
	Mappings        mappings        `xml:"blockDeviceMapping"`
	Interfaces      []*Interface    `xml:"networkInterfaceSet>item"`
	VPC             string          `xml:"vpcId,omitempty"`
	Subnet          string          `xml:"subnetId,omitempty"`
	PrivateAddress  string          `xml:"privateIpAddress,omitempty"`
	PrivateDNS      string          `xml:"privateDnsName"`
	PublicAddress   string          `xml:"ipAddress,omitempty"`
	IPv6            string          `xml:"ipv6Address,omitempty"`
	Groups          []groupRef      `xml:"groupSet>item"`
	SourceDestCheck bool            `xml:"sourceDestCheck"`

	disks               []mapping
	booted              bool
	reservation         string
	user, key, hostname string
	userData            []byte
	noStop, noTerminate bool
	persistent          bool // a Spot instance that can be stopped
	profileAssociation  string
}

// State is where an instance is in its life.
type State struct {
	Code int    `xml:"code"`
	Name string `xml:"name"`
}

type reason struct {
	Code    string `xml:"code"`
	Message string `xml:"message"`
}

type profileRef struct {
	ARN string `xml:"arn"`
	ID  string `xml:"id"`
}

type reservation struct {
	ID        string      `xml:"reservationId"`
	Owner     string      `xml:"ownerId"`
	Instances []*Instance `xml:"instancesSet>item"`
}

func (i *Instance) fields() fields {
	f := fields{
		"instance-id": {i.ID}, "instance-state-name": {i.State.Name}, "instance-state-code": {strconv.Itoa(i.State.Code)},
		"instance-type": {i.Type}, "image-id": {i.Image}, "vpc-id": {i.VPC}, "subnet-id": {i.Subnet}, "availability-zone": {i.Zone},
		"client-token": {i.Token}, "key-name": {i.KeyName}, "private-ip-address": {i.PrivateAddress}, "private-dns-name": {i.PrivateDNS},
		"ip-address": {i.PublicAddress}, "instance-lifecycle": {i.Lifecycle}, "reservation-id": {i.reservation},
		"instance.group-id": nil,
	}
	for _, g := range i.Groups {
		f.add("instance.group-id", g.ID)
	}
	return f
}

// Instance looks an instance up. A terminated one is still found.
func (r *Region) Instance(id string) *Instance { return r.instances.byID[id] }

// UserData is what the instance was launched with, not in base64.
func (i *Instance) UserData() []byte { return i.userData }

func (i *Instance) in(states ...string) bool { return slices.Contains(states, i.State.Name) }

func (i *Instance) wrongState() error {
	return refuse("IncorrectInstanceState", "The instance '%s' is not in a valid state for this operation: it is %s.", i.ID, i.State.Name)
}

// mirror shows the primary interface's settings on the instance.
func (i *Instance) mirror() {
	n := i.Interfaces[0]
	i.VPC, i.Subnet, i.PrivateAddress, i.PublicAddress, i.IPv6 = n.VPC, n.Subnet, n.Address.String(), "", ""
	i.Groups, i.SourceDestCheck = n.Groups, n.SourceDestCheck
	if n.Public != nil {
		i.PublicAddress = n.Public.Address.String()
	}
	if len(n.IPv6) > 0 {
		i.IPv6 = n.IPv6[0].Address.String()
	}
}

func instanceActions() map[string]Action {
	return map[string]Action{
		"RunInstances":       {Do: (*Call).runInstances, Needs: "MinCount MaxCount", makes: launchKinds},
		"DescribeInstances":  {Do: (*Call).describeInstances},
		"TerminateInstances": {Do: (*Call).terminateInstances, Needs: "InstanceId"},
		"StopInstances":      {Do: (*Call).stopInstances, Needs: "InstanceId"},
		"StartInstances":     {Do: (*Call).startInstances, Needs: "InstanceId"},
	}
}

func (c *Call) describeInstances() (any, error) {
	page, next, err := list(c, c.instances, &Instance{}, nil)
	var reservations []*reservation
	for n, i := range page {
		if n == 0 || i.reservation != page[n-1].reservation {
			reservations = append(reservations, &reservation{ID: i.reservation, Owner: Account})
		}
		last := reservations[len(reservations)-1]
		last.Instances = append(last.Instances, i)
	}
	return XML{"reservationSet>item": reservations, "nextToken": next}, err
}

func (i *Instance) quota() Quota {
	if i.Lifecycle == "spot" {
		return SpotVCPUs
	}
	return VCPUs
}

// enter changes the state, and the processors in use with it.
func (r *Region) enter(i *Instance, state string) {
	count := func(sign int) {
		if i.in(pending, running) {
			r.vcpus[i.quota()] += sign * r.InstanceType(i.Type).VCPUs
		}
	}
	count(-1)
	i.State = State{map[string]int{pending: 0, running: 16, shuttingDown: 32, terminated: 48, stopping: 64, stopped: 80}[state], state}
	count(1)
}

// pass puts an instance into a passing state, and ends that after a delay, once its machine has followed.
func (r *Region) pass(i *Instance, state string, delay time.Duration, end func()) {
	r.enter(i, state)
	r.After(delay, func() { r.whenConverged(i, state, end) })
}

func (r *Region) start(i *Instance) {
	i.Reason, i.Launched = nil, now()
	r.pass(i, pending, 15*time.Second, func() {
		if slices.ContainsFunc(i.disks, func(m mapping) bool { return r.brokenKeys[r.volumes.byID[m.EBS.Volume].Key] }) {
			i.Reason = &reason{"Client.InvalidKMSKey.InvalidState", "Client.InvalidKMSKey.InvalidState: The KMS key provided is in an incorrect state"}
			r.Terminate(i.ID)
			return
		}
		r.enter(i, running)
		i.booted = true
		r.givePublic(i.Interfaces[0])
	})
}

// Terminate ends instances for AWS itself, whatever protects them.
func (r *Region) Terminate(ids ...string) {
	for _, id := range ids {
		i := r.Instance(id)
		if i == nil || i.in(shuttingDown, terminated) {
			continue
		}
		i.Reason = cmp.Or(i.Reason, &reason{"Client.UserInitiatedShutdown", "Client.UserInitiatedShutdown: User initiated shutdown"})
		r.Sandbox.Machines.RemoveServer(i.ID)
		r.pass(i, shuttingDown, 40*time.Second, func() { r.release(i) })
	}
}

// release takes its interfaces and volumes from an instance, which stays listed.
func (r *Region) release(i *Instance) {
	r.enter(i, terminated)
	for _, n := range i.Interfaces {
		gone := n.Attachment.Delete
		if n.unplug(); gone {
			r.RemoveInterface(n.ID)
		} else if n.Public != nil && n.Public.Allocation == "" {
			n.Public = nil
		}
	}
	for _, disk := range i.disks {
		v := r.volumes.byID[disk.EBS.Volume]
		if v.detach(i); disk.EBS.Delete {
			r.removeVolume(v)
		}
	}
	i.VPC, i.Subnet, i.PrivateAddress, i.PrivateDNS, i.PublicAddress, i.IPv6, i.Groups, i.Profile = "", "", "", "", "", "", nil, nil
	i.ended = true
	for g := range r.targetGroups.all() {
		g.targets = slices.DeleteFunc(g.targets, func(t *target) bool { return t.ID == i.ID })
	}
}

// changeInstances checks all the instances of a call before it changes any.
func (c *Call) changeInstances(check func(*Instance) error, change func(*Instance)) (any, error) {
	instances, err := c.instances.findAll(c, c.Params.Strings("InstanceId"))
	for _, i := range instances {
		err = firstError(err, check(i))
	}
	if err != nil {
		return nil, err
	}
	var changes []XML
	for _, i := range instances {
		before := i.State
		change(i)
		changes = append(changes, XML{"instanceId": i.ID, "previousState": before, "currentState": i.State})
	}
	return XML{"instancesSet>item": changes}, nil
}

func protected(i *Instance, done, attribute string) error {
	return refuse("OperationNotPermitted", "The instance '%s' may not be %s. Modify its '%s' instance attribute and try again.", i.ID, done, attribute)
}

func (c *Call) terminateInstances() (any, error) {
	return c.changeInstances(func(i *Instance) error {
		switch {
		case i.in(shuttingDown, terminated):
		case i.noTerminate:
			return protected(i, "terminated", "disableApiTermination")
		case i.noStop:
			return protected(i, "terminated", "disableApiStop")
		}
		return nil
	}, func(i *Instance) { c.Terminate(i.ID) })
}

func (c *Call) stopInstances() (any, error) {
	return c.changeInstances(func(i *Instance) error {
		switch {
		case !i.in(running, stopping, stopped):
			return i.wrongState()
		case i.Lifecycle == "spot" && !i.persistent:
			return refuse("UnsupportedOperation", "You can't stop the Spot Instance '%s' because it is associated with a one-time Spot Instance request.", i.ID)
		case i.noStop:
			return protected(i, "stopped", "disableApiStop")
		}
		return nil
	}, func(i *Instance) {
		if !i.in(running) {
			return
		}
		c.pass(i, stopping, 30*time.Second, func() {
			c.enter(i, stopped)
			if n := i.Interfaces[0]; n.Public != nil && n.Public.Allocation == "" {
				n.setPublic(nil)
			}
		})
	})
}

func (c *Call) startInstances() (any, error) {
	return c.changeInstances(func(i *Instance) error {
		switch {
		case i.in(pending, running):
			return nil
		case !i.in(stopped):
			return i.wrongState()
		case i.disk(i.RootDevice) == nil:
			return invalid("Invalid value '%s' for instanceId. Instance does not have a volume attached at root (%s)", i.ID, i.RootDevice)
		}
		_, err := c.available(c.InstanceType(i.Type), i.Zone, i.quota(), 1, 1)
		return err
	}, func(i *Instance) {
		if i.in(stopped) {
			c.useCapacity(i)
			c.start(i)
		}
	})
}

// available returns how many instances can start, up to most, or why not even the least can.
func (r *Region) available(t *InstanceType, zone string, quota Quota, least, most int) (int, error) {
	if !r.Offers(zone, t) {
		return 0, refuse("Unsupported", "Your requested instance type (%s) is not supported in your requested Availability Zone (%s). "+
			"Please retry your request by not specifying an Availability Zone or choosing another.", t.Name, zone)
	}
	switch most = min(most, (r.quotas[quota]-r.vcpus[quota])/t.VCPUs); {
	case most >= least:
	case quota == SpotVCPUs:
		return 0, refuse("MaxSpotInstanceCountExceeded", "Max spot instance count exceeded")
	default:
		return 0, refuse("VcpuLimitExceeded", "You have requested more vCPU capacity than your current vCPU limit of %d allows "+
			"for the instance bucket that the specified instance type belongs to.", r.quotas[quota])
	}
	if left, limited := r.capacity[[2]string{zone, t.Name}]; limited {
		most = min(most, left)
	}
	if most < least {
		return 0, Errorf(500, "InsufficientInstanceCapacity", "We currently do not have sufficient %s capacity in the Availability Zone you requested (%s). "+
			"Our system will be working on provisioning additional capacity.", t.Name, zone)
	}
	return most, nil
}

func (r *Region) useCapacity(i *Instance) {
	if key := [2]string{i.Zone, i.Type}; r.capacity[key] > 0 {
		r.capacity[key]--
	}
}
