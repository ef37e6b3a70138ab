package eks

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/provider"
	"github.com/strake-k8s/strake/internal/provider/aws"
	"github.com/strake-k8s/strake/internal/provider/aws/role"
	"github.com/strake-k8s/strake/internal/provider/aws/vpc"
)

// planner compares what was observed with the file.
type planner struct {
	*cloud
	provider.Request

	resources []engine.Resource
	result    provider.Changes
	refusals  []error
	// subnets are those that the cluster has after this plan.
	subnets []vpc.Subnet
	// openPools are those whose inherited hop limit this plan warns of.
	openPools []string
}

// add takes a resource, which is in the infrastructure layer unless it says otherwise.
func (p *planner) add(resources ...engine.Resource) {
	for _, r := range resources {
		if r.Layer == "" {
			r.Layer = engine.Infrastructure
		}
		p.resources = append(p.resources, r)
	}
}

func (p *planner) remove(r engine.Resource) {
	r.Action, r.Reason = engine.Delete, p.unwanted()
	p.add(r)
}

func (p *planner) unwanted() string {
	if p.Destroy {
		return "the cluster is being destroyed"
	}
	return "the file no longer asks for it"
}

func (p *planner) refuse(format string, args ...any) {
	p.refusals = append(p.refusals, fmt.Errorf(format, args...))
}

func (p *planner) warn(format string, args ...any) {
	p.result.Warnf(format, args...)
}

// addresses returns those of the resources of some kinds, or with no kinds of all.
func (p *planner) addresses(kinds ...string) []engine.Address {
	var all []engine.Address
	for _, r := range p.resources {
		if len(kinds) == 0 || slices.Contains(kinds, r.Address.Kind()) {
			all = append(all, r.Address)
		}
	}
	return all
}

// Plan implements provider.Managed.
func (c *cloud) Plan(request provider.Request) (provider.Changes, error) {
	p := &planner{cloud: c, Request: request}
	if other := c.seen.foreign; other != nil && (!p.Destroy || !c.tagged() || c.carries(other)) {
		return provider.Changes{}, fmt.Errorf("the EKS cluster %s in %s: %w", c.Name, c.eks.Region, errNotOurs)
	}
	for _, name := range p.Replace {
		if _, ok := c.Pools[name]; !ok {
			p.refuse("--replace takes the name of a pool on EKS, and %s is none: the pools are %s", name, strings.Join(sortedKeys(c.Pools), ", "))
		}
	}
	if err := p.network(); err != nil {
		return provider.Changes{}, err
	}
	p.iam()
	p.cluster()
	if !p.Destroy {
		// These go with the cluster.
		p.accessEntries()
		p.podIdentities()
		p.insideCluster()
	}
	p.nodePools(p.fargateProfiles())
	p.karpenter()
	if !p.Destroy {
		p.explainBuiltins()
		p.checkBalancerController()
		p.warnOfOpenMetadata()
		p.warnOfEKSGroup()
		p.warnOfRenames()
		p.warnOfQuotas()
	}
	p.deleteSupportsLast()
	for i, r := range p.resources {
		if r.Up != nil && r.Action != engine.Update {
			p.resources[i].Up = aws.Refusable(r.Up)
		}
	}
	if p.Destroy {
		p.teardown()
	}
	serving := p.addresses()
	if _, ok := c.addons()[vpcCNI]; !ok {
		// Nodes are not ready until one of the file's add-ons has brought a pod network.
		serving = p.addresses("cluster", "principal", "pod-identity", "role")
	}
	// A change may bring the API back, so the add-ons wait for the next plan.
	partial := c.seen.classes.err != nil && slices.ContainsFunc(p.resources, func(r engine.Resource) bool { return r.Action != engine.None })
	if partial {
		p.warn("the add-ons are planned after this, since the API does not answer: %v", c.seen.classes.err)
	}
	changes := p.result
	changes.Resources, changes.Serving, changes.Fresh, changes.Partial = p.resources, serving, c.seen.fresh(), partial
	changes.Bill = p.bill()
	err := errors.Join(p.refusals...)
	if err == nil && p.Until.Reaches(engine.Addons) && !p.Destroy && !partial {
		changes.Addons, err = p.ownAddons()
	}
	return changes, err
}

// deleteSupportsLast delays deleting what nodes and pods may depend on until they have moved off it.
func (p *planner) deleteSupportsLast() {
	supports := []string{
		"role", "instance-profile", "oidc-provider", "principal", "pod-identity", "security-group", "launch-template", "key-pair",
		"queue", "event-rule", awsAuthAddress.Kind(),
	}
	users := p.addresses("cluster", "pool", "nodes", "fargate-profile", "eks-addon", fleetAddress.Kind())
	rolls := slices.ContainsFunc(p.resources, func(r engine.Resource) bool { return r.Address.Kind() == "nodes" && r.Action != engine.None })
	for i, r := range p.resources {
		// It goes in the layer of the roll, so that an apply which leaves the outdated nodes leaves this too.
		if rolls && r.Action == engine.Delete && p.mayCarryNodes(r.Address) {
			p.resources[i].Layer = engine.Kubernetes
		}
		// Karpenter loses its role before its nodes are swept, so that it launches no others.
		if r.Action == engine.Delete && slices.Contains(supports, r.Address.Kind()) && r.Address != role.Address(accountRole(karpenterAccount)) {
			p.resources[i].After = slices.Concat(r.After, users)
		}
	}
}

// mayCarryNodes reports whether a self-managed pool's running nodes can depend on a resource.
func (p *planner) mayCarryNodes(address engine.Address) bool {
	switch address.Kind() {
	case "principal":
		return p.seen.entries[address.Name()].kind == nodeEntry
	case "instance-profile", "security-group":
		return true
	}
	return address == role.Address(selfManagedRole)
}
