package ekssim

import (
	"cmp"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/util/version"

	"github.com/strake-k8s/strake/internal/sandbox/awssim"
)

const degraded = "DEGRADED"

type addon struct {
	Name          string   `json:"addonName"`
	ARN           string   `json:"addonArn"`
	Cluster       string   `json:"clusterName"`
	Version       string   `json:"addonVersion"`
	Status        string   `json:"status"`
	Configuration string   `json:"configurationValues,omitempty"`
	Role          string   `json:"serviceAccountRoleArn,omitempty"`
	Associations  []string `json:"podIdentityAssociations,omitempty"`
	Health        health   `json:"health"`
	CreatedAt     float64  `json:"createdAt"`
	Tags          tags     `json:"tags"`

	updates updates
}

// addonChange is what both creating and updating take. What it leaves out stays as it is.
type addonChange struct {
	token

	AddonVersion            string
	ConfigurationValues     *string
	ServiceAccountRoleArn   *string
	ResolveConflicts        string
	PodIdentityAssociations []associationSpec
}

func (c *cluster) addon(name string) (*addon, error) {
	if a := c.addons[name]; a != nil {
		return a, nil
	}
	return nil, notFound("No addon: %s found in cluster: %s", name, c.Name)
}

func (r *region) checkAddon(c *cluster, a *addon, in *addonChange) error {
	o := r.offers[a.Name]
	in.AddonVersion = cmp.Or(in.AddonVersion, a.Version)
	in.ConfigurationValues = cmp.Or(in.ConfigurationValues, new(a.Configuration))
	in.ServiceAccountRoleArn = cmp.Or(in.ServiceAccountRoleArn, new(a.Role))
	if !slices.Contains(o.versions(minor(c.Version)), in.AddonVersion) {
		return invalid("Addon version specified is not supported")
	}
	if !slices.Contains([]string{"", "NONE", "OVERWRITE", "PRESERVE"}, in.ResolveConflicts) {
		return invalid("Invalid value for resolveConflicts: %s", in.ResolveConflicts)
	}
	if role := *in.ServiceAccountRoleArn; role != "" && r.principalID(role) == "" {
		return invalid("The role %s does not exist", role)
	}
	for i := range in.PodIdentityAssociations {
		spec := &in.PodIdentityAssociations[i]
		spec.Namespace, spec.Tags = "kube-system", tags{}
		if err := r.checkAssociation(c, *spec, a.ARN); err != nil {
			return err
		}
	}
	return o.check(*in.ConfigurationValues)
}

func (r *region) changeAddon(c *cluster, a *addon, in addonChange) {
	a.Version, a.Configuration, a.Role = in.AddonVersion, *in.ConfigurationValues, *in.ServiceAccountRoleArn
	if in.PodIdentityAssociations != nil {
		c.disown(a)
	}
	for _, spec := range in.PodIdentityAssociations {
		a.Associations = append(a.Associations, r.associate(c, spec, a.ARN).ARN)
	}
}

func (c *cluster) disown(a *addon) {
	a.Associations = nil
	maps.DeleteFunc(c.associations, func(_ string, owned *association) bool { return owned.Owner == a.ARN })
}

func createAddon(r *request, c *cluster) (any, error) {
	var in struct {
		addonChange

		AddonName string
		Tags      tags
	}
	if err := cmp.Or(r.decode(&in), c.serving()); err != nil {
		return nil, err
	}
	o, offered := r.offers[in.AddonName]
	if !offered {
		return nil, invalid("Addon %s specified is not supported in %s kubernetes version", in.AddonName, c.Version)
	}
	if c.addons[in.AddonName] != nil {
		return nil, inUse("Addon already exists.")
	}
	a := &addon{
		Name: in.AddonName, ARN: r.arn("eks", "addon", c.Name, in.AddonName, awssim.UUID()), Cluster: c.Name,
		Version: o.versionFor(minor(c.Version), 1), Status: creating, CreatedAt: epoch(), Tags: in.Tags,
	}
	if err := cmp.Or(a.Tags.check(), r.checkAddon(c, a, &in.addonChange)); err != nil {
		return nil, err
	}
	c.addons[a.Name] = a
	r.changeAddon(c, a, in.addonChange)
	conflicts := c.selfManaged && slices.Contains([]string{"vpc-cni", "kube-proxy", "coredns"}, a.Name) &&
		a.Configuration != "" && in.ResolveConflicts != "OVERWRITE"
	r.cloud.After(r.delays.Addon, func() {
		switch {
		case a.Status != creating:
		case conflicts:
			a.Status = createFailed
			a.Health.Issues = []issue{{"ConfigurationConflict", "Conflicts found when trying to apply. Will not continue due to resolve conflicts mode."}}
		default:
			a.Status = active
		}
	})
	return reply{"addon": a}, nil
}

// updateAddonHealth shows which of the installed add-ons have nowhere to run.
func (r *region) updateAddonHealth(c *cluster) {
	for _, a := range c.addons {
		if a.Status != active && a.Status != degraded || !r.offers[a.Name].needsNodes {
			continue
		}
		a.Status, a.Health.Issues = active, nil
		if !r.canRun(c, a) {
			a.Status = degraded
			a.Health.Issues = []issue{{"InsufficientNumberOfReplicas", "The add-on is unhealthy because it doesn't have the desired number of replicas."}}
		}
	}
}

func listAddons(r *request, c *cluster) (any, error) { return list(r, "addons", keys(c.addons)) }

func describeAddon(r *request, c *cluster) (any, error) {
	a, err := c.addon(r.path("name"))
	return reply{"addon": a}, err
}

func updateAddon(r *request, c *cluster) (any, error) {
	var in addonChange
	a, err := c.addon(r.path("name"))
	if err = cmp.Or(err, r.decode(&in), c.serving()); err != nil {
		return nil, err
	}
	if a.Status != active && a.Status != degraded {
		return nil, inUse("Addon %s cannot be updated as it is currently in %s state", a.Name, a.Status)
	}
	if err := r.checkAddon(c, a, &in); err != nil {
		return nil, err
	}
	from, to := version.MustParseSemantic(a.Version).Minor(), version.MustParseSemantic(in.AddonVersion).Minor()
	if a.Name == "vpc-cni" && (to > from+1 || from > to+1) {
		return nil, invalid("Updating VPC-CNI can only go up or down 1 minor version at a time")
	}
	return r.begin(&a.updates, &a.Status, "AddonUpdate", r.delays.Addon, func() {
		if a.Status != deleting {
			r.changeAddon(c, a, in)
		}
	}), nil
}

func deleteAddon(r *request, c *cluster) (any, error) {
	a, err := c.addon(r.path("name"))
	if err == nil && a.Status != deleting {
		a.Status = deleting
		r.cloud.After(r.delays.Addon, func() {
			c.disown(a)
			delete(c.addons, a.Name)
		})
	}
	return reply{"addon": a}, err
}
