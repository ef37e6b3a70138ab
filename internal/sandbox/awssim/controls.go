package awssim

import (
	"fmt"
	"maps"
	"slices"
)

// Quota is one of the account's limits.
type Quota int

// The quotas. All but the last count in each region.
const (
	VPCs Quota = iota
	InternetGateways
	Addresses
	NATGatewaysPerZone
	RulesPerGroup
	GroupsPerInterface
	RoutesPerTable
	VCPUs
	SpotVCPUs
	LoadBalancers
	Roles
)

// defaultQuotas are AWS's, but with processors for the largest cluster.
func defaultQuotas() map[Quota]int {
	return map[Quota]int{
		VPCs: 5, InternetGateways: 5, Addresses: 5, NATGatewaysPerZone: 5, RulesPerGroup: 60, GroupsPerInterface: 5,
		RoutesPerTable: 50, VCPUs: 1 << 20, SpotVCPUs: 1 << 20, LoadBalancers: 50, Roles: 1000,
	}
}

// SetQuota changes a limit.
func (sim *Sim) SetQuota(quota Quota, limit int) { sim.Do(func() { sim.quotas[quota] = limit }) }

// SetCapacity lets a zone start so many more instances of a type. A negative number lifts the limit.
func (sim *Sim) SetCapacity(zone, instanceType string, instances int) {
	sim.Do(func() {
		sim.capacity[[2]string{zone, instanceType}] = instances
		if instances < 0 {
			delete(sim.capacity, [2]string{zone, instanceType})
		}
	})
}

// SetPolicy holds the user to IAM policy documents. With none, the user may do anything again.
func (sim *Sim) SetPolicy(documents ...string) error {
	var policies []Policy
	for _, document := range documents {
		policy, err := ParsePolicy(document)
		if err != nil {
			return err
		}
		policies = append(policies, policy)
	}
	sim.Do(func() { sim.policy = policies })
	return nil
}

// AddUser makes another user, whose access key is the name, and holds that to an IAM policy document.
func (sim *Sim) AddUser(name, secret, document string) error {
	policy, err := ParsePolicy(document)
	arn := "arn:aws:iam::" + Account + ":user/" + name
	sim.Do(func() {
		sim.credentials[name], sim.others[arn] = credential{Caller: Caller{ARN: arn, ID: "AIDA" + name}, secret: secret}, []Policy{policy}
	})
	return err
}

// Permissions returns each IAM action that a call has needed so far, such as ec2:CreateTags for tags on create.
func (sim *Sim) Permissions() (actions []string) {
	sim.Do(func() { actions = slices.Sorted(maps.Keys(sim.used)) })
	return actions
}

// Publish releases a newer image in place of each official one, and moves the SSM parameters on.
func (sim *Sim) Publish(region string) { sim.Do(func() { sim.Region(region).publish() }) }

// Deregister withdraws an image.
func (sim *Sim) Deregister(region, image string) {
	sim.Do(func() {
		if r := sim.Region(region); r.Image(image) != nil {
			r.images.remove(r.Image(image))
		}
	})
}

// Reclaim terminates an instance as AWS does a Spot instance, whatever protects it.
func (sim *Sim) Reclaim(region, instance string) {
	sim.Do(func() {
		if i := sim.Region(region).Instance(instance); i != nil {
			i.Reason = &reason{"Server.SpotInstanceTermination", "Server.SpotInstanceTermination: Spot instance termination"}
			sim.Region(region).Terminate(instance)
		}
	})
}

// BreakKey makes a KMS key unusable, or usable again. EC2 finds that out only after it has accepted a call: a new
// volume then vanishes, and a new instance is terminated.
func (sim *Sim) BreakKey(region, key string, broken bool) {
	sim.Do(func() { sim.brokenKeys[sim.Region(region).keyARN(key)] = broken })
}

// Forget takes terminated instances and dead NAT gateways out of listings, as AWS does after about an hour.
func (sim *Sim) Forget(region string) {
	sim.Do(func() {
		r := sim.Region(region)
		for _, i := range r.instances.where(func(i *Instance) bool { return i.ended }) {
			r.instances.remove(i)
		}
		for _, n := range r.nats.where(func(n *natGateway) bool { return n.ended }) {
			r.nats.remove(n)
		}
	})
}

// CreateBucket makes an S3 bucket, which Resources leaves out.
func (sim *Sim) CreateBucket(region, name string) {
	sim.Do(func() { sim.buckets[name] = &bucket{region: region, objects: map[string]blob{}, builtin: true} })
}

// Plant carries out a query action as somebody else would, unseen by faults and counts, and returns the id of what
// it made. The parameters are names and values in turn, as on the wire: "VpcId", id, "Tag.1.Key", "team".
func (sim *Sim) Plant(region, service, action string, params ...string) (id string, err error) {
	sim.Do(func() {
		r := sim.Region(region)
		if r == nil || sim.services[service] == nil || len(params)%2 != 0 || sim.services[service].action(action, pairs(params...)).Do == nil {
			err = fmt.Errorf("cannot plant %s:%s in %s with %d names and values", service, action, region, len(params))
			return
		}
		r.made = nil
		if _, err = r.Invoke(service, action, pairs(params...)); err == nil && r.made != nil {
			id = r.made.id
		}
	})
	return id, err
}

func pairs(namesAndValues ...string) *Params {
	p := &Params{}
	for pair := range slices.Chunk(namesAndValues, 2) {
		p.Set(pair[0], pair[1])
	}
	return p
}
