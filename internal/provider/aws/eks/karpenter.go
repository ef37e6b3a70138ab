package eks

import (
	"errors"
	"slices"
	"strings"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	v1 "github.com/strake-k8s/strake/api/v1"
	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/provider"
	"github.com/strake-k8s/strake/internal/provider/aws"
	"github.com/strake-k8s/strake/internal/provider/aws/eks/node"
	"github.com/strake-k8s/strake/internal/provider/aws/karpenter"
	"github.com/strake-k8s/strake/internal/provider/aws/role"
	"github.com/strake-k8s/strake/internal/provider/aws/vpc"
)

func complete(c *config.Cluster) []config.Problem {
	e := c.Provider.EKS
	if e == nil || e.Karpenter == nil || strings.HasPrefix(e.Karpenter.Chart, "oci://") {
		return nil
	}
	var err error
	if e.Karpenter.Chart, err = c.LocalPath(e.Karpenter.Chart); err != nil {
		return []config.Problem{{Path: []string{"provider", "eks", "karpenter", "chart"}, Message: "chart " + err.Error()}}
	}
	return nil
}

// classDefaults returns what a node class gets where it says nothing. subnets are used in a VPC that exists, which
// Strake does not tag.
func (f file) classDefaults(subnets []string) karpenter.Defaults {
	tagged := func(key string) map[string]any { return map[string]any{"tags": map[string]any{key: f.Name}} }
	d := karpenter.Defaults{
		Role:    role.New(&aws.Session{Config: sdk.Config{Region: f.eks.Region}}, f.owner()).Name(karpenterRole),
		Subnets: []map[string]any{tagged(discoveryTag)}, SecurityGroups: []map[string]any{tagged(discoveryTag), tagged(eksClusterTag)},
		Tags: f.Defaults.Tags,
	}
	if id := f.eks.NodeSecurityGroup.ID; id != "" {
		d.SecurityGroups[0] = map[string]any{"id": id}
	}
	if f.eks.VPC != nil {
		d.Subnets = nil
		for _, id := range subnets {
			d.Subnets = append(d.Subnets, map[string]any{"id": id})
		}
	}
	return d
}

// offlineDefaults has a stand-in for the subnets of a VPC that exists, since only AWS can tell which are private.
func (f file) offlineDefaults() karpenter.Defaults {
	return f.classDefaults([]string{"subnet-knownafterplan"})
}

func (f file) checkKarpenter(at config.Checker) {
	if f.eks.Karpenter == nil {
		return
	}
	hosted := f.accounts()[karpenterAccount].IRSA || slices.ContainsFunc(f.pools(), func(p pool) bool { return p.systemNodes() > 0 })
	at.FailIf(!hosted, "Karpenter cannot run on its own nodes: add a pool that has nodes and no taint, or a Fargate profile for kube-system")
	for _, problem := range karpenter.Check(*f.eks.Karpenter, f.offlineDefaults()) {
		at.At(problem.Path...).Failf("%s", problem.Message)
	}
}

func renderKarpenter(env provider.Env) ([]byte, error) {
	f := fileOf(env.Cluster)
	if f.eks.Karpenter == nil {
		return nil, errors.New("the file has no provider.eks.karpenter")
	}
	return karpenter.Render(karpenter.Objects(*f.eks.Karpenter, f.offlineDefaults()))
}

// karpenterAddons are installed in this order and removed in the reverse, so that the controller outlives its nodes.
// The CRDs are apart from the chart, since Helm never upgrades those that a chart brings.
func (p *planner) karpenterAddons() map[string]provider.Addon {
	all, k := map[string]provider.Addon{}, p.eks.Karpenter
	if k == nil {
		return all
	}
	values := map[string]any{"settings": map[string]any{"clusterName": p.Name, "interruptionQueue": p.queueName(), "eksControlPlane": true}}
	if p.accounts()[karpenterAccount].IRSA {
		values["serviceAccount"] = map[string]any{"annotations": map[string]any{roleAnnotation: p.accountRoleARN(karpenterAccount)}}
	}
	nodes := int32(0)
	for _, pool := range p.pools() {
		nodes += pool.systemNodes()
	}
	// Its two replicas refuse to share a node.
	if nodes == 1 && !p.accounts()[karpenterAccount].IRSA {
		values["replicas"] = 1
	}
	spec := func(after ...string) v1.Addon {
		return v1.Addon{Namespace: metav1.NamespaceSystem, After: after, Timeout: "20m"}
	}
	controller := spec("karpenter-crds")
	controller.Helm = new(karpenter.Chart(k.Chart, node.Merge(values, k.Values)))
	all["karpenter-crds"], all["karpenter"] = provider.Addon{Addon: spec(), Objects: karpenter.CRDs()}, provider.Addon{Addon: controller}
	defaults := p.classDefaults(p.poolSubnets(pool{}))
	defaults.Existing = p.seen.classes.nodes
	if objects := karpenter.Objects(*k, defaults); len(objects) > 0 {
		all[nodesAddon] = provider.Addon{Addon: spec("karpenter"), Objects: objects, Stamp: p.stampClass}
	}
	return all
}

// stampClass has a new node class put the cluster's id on what it launches. One that lacks the tag stays without, since
// a change to its tags would replace its nodes.
func (c *cloud) stampClass(class *unstructured.Unstructured) error {
	if class.GetKind() != karpenter.NodeClassKind {
		return nil
	}
	live, exists := c.seen.classes.nodes[class.GetName()]
	if _, stamped, _ := unstructured.NestedString(live, "tags", aws.TagID); exists && !stamped {
		return nil
	}
	return unstructured.SetNestedField(class.Object, c.identity.ID, "spec", "tags", aws.TagID)
}

func (p *planner) karpenter() {
	wanted := p.eks.Karpenter != nil && !p.Destroy
	p.interruptions(wanted)
	if wanted && !slices.ContainsFunc(sortedKeys(p.eks.Principals), func(arn string) bool { return p.eks.Principals[arn].Node }) {
		for _, name := range sortedKeys(p.eks.Karpenter.NodeClasses) {
			if class := p.eks.Karpenter.NodeClasses[name]; class["role"] != nil || class["instanceProfile"] != nil {
				p.warn("node class %s has a role of its own, and launches no node until that is under provider.eks.principals with node: true", name)
			}
		}
	}
	// The nodes' role is deleted after the sweep, and so marks that one is due.
	if wanted || p.seen.foreign != nil || !slices.Contains(p.addresses("role"), role.Address(karpenterRole)) {
		return
	}
	if !p.Destroy {
		p.checkKarpenterRemoval()
	}
	p.add(engine.Resource{
		Address: fleetAddress, Down: p.sweepFleet, After: []engine.Address{role.Address(accountRole(karpenterAccount))},
		Needs: append(p.routeAddresses(), p.clusterAddress(), vpc.GroupAddress(nodeGroup)),
		Diff:  engine.Diff{Action: engine.Delete, Reason: p.unwanted(), Destructive: true, Disruption: "ends any node that Karpenter has left"},
	})
}
