package ekssim

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/strake-k8s/strake/internal/sandbox/awssim"
)

type nodegroupSpec struct {
	Name     string   `json:"nodegroupName"`
	Role     string   `json:"nodeRole"`
	Subnets  []string `json:"subnets"`
	Capacity string   `json:"capacityType"`
	AMIType  string   `json:"amiType"`
	Version  string   `json:"version"`
	Release  string   `json:"releaseVersion"`

	Types    []string     `json:"instanceTypes,omitempty"`
	Disk     int          `json:"diskSize,omitempty"`
	Template *templateRef `json:"launchTemplate,omitempty"`
	Remote   *struct {
		Key     string   `json:"ec2SshKey"`
		Sources []string `json:"sourceSecurityGroups,omitempty"`
	} `json:"remoteAccess,omitempty"`

	Size   size              `json:"scalingConfig"`
	Labels map[string]string `json:"labels"`
	Taints []taint           `json:"taints,omitempty"`
	Pace   pace              `json:"updateConfig"`
	Tags   tags              `json:"tags"`
}

type taint struct {
	Key    string `json:"key"`
	Value  string `json:"value,omitempty"`
	Effect string `json:"effect"`
}

func (t taint) sameAs(other taint) bool { return t.Key == other.Key && t.Effect == other.Effect }

type pace struct {
	Nodes   int `json:"maxUnavailable,omitempty"`
	Percent int `json:"maxUnavailablePercentage,omitempty"`
}

type nodegroup struct {
	nodegroupSpec

	ARN       string  `json:"nodegroupArn"`
	Cluster   string  `json:"clusterName"`
	Status    string  `json:"status"`
	CreatedAt float64 `json:"createdAt"`
	Health    health  `json:"health"`
	Resources reply   `json:"resources,omitempty"`

	// launch is EKS's own copy of the template, with what it adds.
	launch  *awssim.Params
	group   *group
	updates updates
}

func (c *cluster) nodegroup(name string) (*nodegroup, error) {
	if g := c.nodegroups[name]; g != nil {
		return g, nil
	}
	return nil, notFound("No node group found for name: %s.", name)
}

// inNodegroup is for the calls whose path names a node group.
func inNodegroup(handle func(*request, *cluster, *nodegroup) (any, error)) handler {
	return inCluster(func(r *request, c *cluster) (any, error) {
		g, err := c.nodegroup(r.path("name"))
		if err != nil {
			return nil, err
		}
		return handle(r, c, g)
	})
}

// checkSettings covers what can change in place.
func (g *nodegroupSpec) checkSettings() error {
	switch s := g.Size; {
	case s.Min < 0 || s.Max < 1:
		return invalid("minSize must be at least 0, and maxSize at least 1")
	case s.Min > s.Desired:
		return invalid("Minimum capacity %d can't be greater than desired size %d", s.Min, s.Desired)
	case s.Desired > s.Max:
		return invalid("Desired capacity %d can't be greater than max size %d", s.Desired, s.Max)
	case s.Max > 450:
		return exceeded("A managed node group can have at most 450 nodes")
	case (g.Pace.Nodes > 0) == (g.Pace.Percent > 0) || max(g.Pace.Nodes, g.Pace.Percent) > 100:
		return invalid("Specify one of maxUnavailable and maxUnavailablePercentage, from 1 to 100")
	case len(g.Taints) > 50:
		return invalid("A node group can have at most 50 taints")
	}
	for key, value := range g.Labels {
		if prefix, _, _ := strings.Cut(key, "/"); slices.Contains([]string{"kubernetes.io", "k8s.io", "eks.amazonaws.com"}, prefix) {
			return invalid("Label cannot start with reserved prefixes [kubernetes.io/, k8s.io/, eks.amazonaws.com/]")
		}
		if len(key) > 63 || value == "" || validation.IsQualifiedName(key) != nil || validation.IsValidLabelValue(value) != nil {
			return invalid("The label %s is not valid: keys and values have from 1 to 63 characters", key)
		}
	}
	for _, t := range g.Taints {
		if len(t.Key) > 63 || validation.IsQualifiedName(t.Key) != nil || validation.IsValidLabelValue(t.Value) != nil || effects[t.Effect] == "" {
			return invalid("The taint %s is not valid", t.Key)
		}
	}
	return nil
}

func (r *region) checkNodegroup(c *cluster, g *nodegroupSpec) error {
	role, found := r.role(g.Role)
	switch {
	case c.nodegroups[g.Name] != nil:
		return inUse("NodeGroup already exists with name %s and cluster name %s", g.Name, c.Name)
	case len(c.nodegroups) >= 30:
		return exceeded("A cluster can have at most 30 managed node groups")
	case !objectName.MatchString(g.Name) || len(g.Name) > 63:
		return invalid("The nodegroup name has at most 63 letters, digits, hyphens and underscores, and starts with a letter or digit.")
	case !found:
		return invalid("The role with name %s cannot be found.", g.Role)
	case !role.trust.Trusts("Service", "ec2.amazonaws.com", "sts:AssumeRole"):
		return invalid("Following required service principals [ec2.amazonaws.com] were not found in the trust relationships of nodeRole %s", g.Role)
	// The API reference allows only the cluster's version, but EKS takes these.
	case g.Version != "" && (minor(g.Version) > minor(c.Version) || minor(g.Version) < minor(c.Version)-3):
		return invalid("Cluster Kubernetes version %s supports Nodegroups of that version and of the three before it", c.Version)
	case g.Capacity != "ON_DEMAND" && g.Capacity != "SPOT":
		return invalid("The capacity type %s is not valid", g.Capacity)
	case len(g.Types) > 20:
		return invalid("A node group can have at most 20 instance types")
	}
	_, err := r.subnetsIn(c.VPC.ID, g.Subnets)
	return cmp.Or(err, g.checkSettings(), g.Tags.check())
}

func createNodegroup(r *request, c *cluster) (any, error) {
	in := struct {
		token
		nodegroupSpec
	}{nodegroupSpec: nodegroupSpec{Size: size{1, 2, 2}, Capacity: "ON_DEMAND", Labels: map[string]string{}}}
	if err := cmp.Or(r.decode(&in), c.serving()); err != nil {
		return nil, err
	}
	in.Pace = cmp.Or(in.Pace, pace{Nodes: 1})
	if err := r.checkNodegroup(c, &in.nodegroupSpec); err != nil {
		return nil, err
	}
	launch, err := r.plan(c, &in.nodegroupSpec)
	if err != nil {
		return nil, err
	}
	id := awssim.UUID()
	g := &nodegroup{
		nodegroupSpec: in.nodegroupSpec, ARN: r.arn("eks", "nodegroup", c.Name, in.Name, id), Cluster: c.Name, Status: creating,
		CreatedAt: epoch(), launch: launch, group: r.newGroup("eks-" + in.Name + "-" + id),
	}
	own := g.group
	own.owner, own.size, own.subnets, own.template = g, g.Size, g.Subnets, templateRef{"lt-0" + awssim.Hex(16), "eks-" + id, "1"}
	own.tags = tags{
		"eks:cluster-name": c.Name, "eks:nodegroup-name": g.Name, "kubernetes.io/cluster/" + c.Name: "owned",
		"k8s.io/cluster-autoscaler/enabled": "true", "k8s.io/cluster-autoscaler/" + c.Name: "owned",
	}
	for key := range own.tags {
		own.propagated[key] = true
	}
	c.nodegroups[g.Name], r.groups[own.name] = g, own
	r.admitOwn(c, g.Role, "EC2_LINUX")
	r.scale(own)
	r.awaitNodes(c, g)
	return reply{"nodegroup": g}, nil
}

// awaitNodes ends a group's creation. What keeps nodes from joining may still be repaired, so they get some time even in a
// sandbox without delays.
func (r *region) awaitNodes(c *cluster, g *nodegroup) {
	deadline := time.Now().Add(max(r.sandbox.Delay(20*time.Minute), r.patience))
	var problem *issue
	r.when(r.delays.Nodegroup, func() bool {
		problem = nil
		for _, m := range g.group.live() {
			if why := r.keptOut(c, m); why != "" {
				problem = &issue{"NodeCreationFailure", "Instances failed to join the kubernetes cluster: " + why}
			}
		}
		return problem == nil || g.Status != creating || time.Now().After(deadline)
	}, func() {
		if g.group.failure != "" {
			problem = &issue{"AsgInstanceLaunchFailures", g.group.failure}
		}
		for _, id := range g.Subnets {
			if s := r.aws.Subnet(id); s != nil && r.aws.Public(s) && !s.MapPublicIP && !g.launch.Has("NetworkInterface.1.AssociatePublicIpAddress") {
				problem = &issue{"Ec2SubnetInvalidConfiguration", "The subnet " + id + " does not automatically assign public IP addresses to instances launched into it."}
			}
		}
		if g.Status != creating {
			return
		}
		for _, m := range g.group.members {
			m.serve()
		}
		g.Status, g.Resources = active, reply{"autoScalingGroups": []reply{{"name": g.group.name}}}
		if problem != nil {
			g.Status, g.Health.Issues = createFailed, []issue{*problem}
		}
	})
}

func listNodegroups(r *request, c *cluster) (any, error) {
	return list(r, "nodegroups", keys(c.nodegroups))
}

func describeNodegroup(_ *request, _ *cluster, g *nodegroup) (any, error) {
	return reply{"nodegroup": g}, nil
}

func (g *nodegroup) idle() error {
	if g.Status != active {
		return inUse("Nodegroup cannot be updated as it is currently not in Active State")
	}
	return nil
}

type nodegroupChange struct {
	token

	Labels struct {
		AddOrUpdateLabels map[string]string
		RemoveLabels      []string
	}
	Taints        struct{ AddOrUpdateTaints, RemoveTaints []taint }
	ScalingConfig size
	UpdateConfig  *pace
}

func updateNodegroupConfig(r *request, _ *cluster, g *nodegroup) (any, error) {
	in := nodegroupChange{ScalingConfig: g.Size}
	if err := cmp.Or(r.decode(&in), g.idle()); err != nil {
		return nil, err
	}
	next := g.nodegroupSpec
	next.Size, next.Pace, next.Labels = in.ScalingConfig, *cmp.Or(in.UpdateConfig, &g.Pace), maps.Clone(g.Labels)
	maps.Copy(next.Labels, in.Labels.AddOrUpdateLabels)
	for _, key := range in.Labels.RemoveLabels {
		if _, both := in.Labels.AddOrUpdateLabels[key]; both {
			return nil, invalid("The label %s cannot be both added and removed", key)
		}
		delete(next.Labels, key)
	}
	for _, t := range in.Taints.RemoveTaints {
		if slices.ContainsFunc(in.Taints.AddOrUpdateTaints, t.sameAs) {
			return nil, invalid("The taint %s cannot be both added and removed", t.Key)
		}
	}
	named := slices.Concat(in.Taints.AddOrUpdateTaints, in.Taints.RemoveTaints)
	next.Taints = slices.DeleteFunc(slices.Clone(g.Taints), func(t taint) bool { return slices.ContainsFunc(named, t.sameAs) })
	next.Taints = append(next.Taints, in.Taints.AddOrUpdateTaints...)
	if err := next.checkSettings(); err != nil {
		return nil, err
	}
	return r.begin(&g.updates, &g.Status, "ConfigUpdate", r.delays.Resize, func() {
		g.Size, g.Pace, g.Labels, g.Taints, g.group.size = next.Size, next.Pace, next.Labels, next.Taints, next.Size
		r.scale(g.group)
	}), nil
}

func updateNodegroupVersion(r *request, c *cluster, g *nodegroup) (any, error) {
	var in struct {
		token

		Version, ReleaseVersion string
		LaunchTemplate          *templateRef
		Force                   bool
	}
	if err := cmp.Or(r.decode(&in), g.idle()); err != nil {
		return nil, err
	}
	next := g.nodegroupSpec
	next.Version, next.Release = in.Version, in.ReleaseVersion
	switch t := in.LaunchTemplate; {
	case t != nil && (g.Template == nil || t.ID != g.Template.ID && t.Name != g.Template.Name):
		return nil, invalid("The launch template must be the one that the node group was created with")
	case t != nil:
		next.Template = t
	case g.Template != nil:
		next.Template = &templateRef{ID: g.Template.ID, Version: g.Template.Version}
	}
	if g.AMIType == customAMI {
		next.AMIType = ""
	}
	launch, err := r.plan(c, &next)
	switch {
	case err != nil:
		return nil, err
	case next.AMIType != g.AMIType:
		return nil, invalid("A node group cannot change between a custom AMI and EKS's own")
	case minor(next.Version) > minor(c.Version):
		return nil, invalid("Requested Nodegroup Kubernetes version %s is newer than the cluster's, %s", next.Version, c.Version)
	case minor(next.Version) < minor(g.Version), next.AMIType != customAMI && next.Version == g.Version && next.Release < g.Release:
		return nil, invalid("A node group cannot be rolled back to an earlier Kubernetes version or AMI version")
	}
	same := next.Version == g.Version && next.Release == g.Release && (g.Template == nil || *next.Template == *g.Template)
	return r.begin(&g.updates, &g.Status, "VersionUpdate", r.delays.Roll, func() {
		if same {
			return
		}
		g.Version, g.Release, g.Template, g.launch = next.Version, next.Release, next.Template, launch
		for _, m := range g.group.live() {
			r.retire(g.group, m)
		}
		r.scale(g.group)
	}), nil
}

func deleteNodegroup(r *request, c *cluster, g *nodegroup) (any, error) {
	if g.updates.running() != nil {
		return nil, inUse("Cannot delete because nodegroup %s currently has an update in progress", g.Name)
	}
	if g.Status != deleting {
		g.Status, g.group.deleting, g.group.size = deleting, true, size{}
		r.scale(g.group)
		r.when(r.delays.DeleteNodegroup, func() bool { return len(g.group.members) == 0 }, func() {
			delete(c.nodegroups, g.Name)
			c.release(g.Role)
		})
	}
	return reply{"nodegroup": g}, nil
}
