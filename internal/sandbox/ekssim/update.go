package ekssim

import (
	"cmp"
	"reflect"
	"slices"
	"time"

	"github.com/strake-k8s/strake/internal/sandbox/awssim"
)

const inProgress = "InProgress"

type update struct {
	ID        string  `json:"id"`
	Status    string  `json:"status"`
	Type      string  `json:"type"`
	CreatedAt float64 `json:"createdAt"`
	Errors    []reply `json:"errors"`
}

// updates are those of one cluster, node group or add-on, the oldest first.
type updates []*update

func (all updates) running() *update {
	if n := len(all); n > 0 && all[n-1].Status == inProgress {
		return all[n-1]
	}
	return nil
}

// begin starts an update, whose change shows only when it has succeeded. The status is UPDATING meanwhile.
func (r *region) begin(all *updates, status *string, kind string, takes time.Duration, change func()) reply {
	u := &update{ID: awssim.UUID(), Status: inProgress, Type: kind, CreatedAt: epoch()}
	*all = append(*all, u)
	*status = updating
	failure := r.failure
	r.failure = nil
	r.cloud.After(takes, func() {
		if *status == updating {
			*status = active
		}
		if failure != nil {
			u.Status, u.Errors = "Failed", []reply{{"errorCode": failure.Code, "errorMessage": failure.Message}}
			return
		}
		u.Status = "Successful"
		change()
	})
	return reply{"update": u}
}

// idle is the rule of one update at a time.
func (c *cluster) idle() error {
	if u := c.updates.running(); u != nil {
		return inUse("Cannot update because cluster %s currently has update %s in progress", c.Name, u.ID)
	}
	if c.Status != active {
		return inUse("Cannot update because cluster %s is not in ACTIVE status", c.Name)
	}
	return nil
}

func (r *request) updatesOf(c *cluster) (updates, error) {
	if name := r.query.Get("nodegroupName"); name != "" {
		g, err := c.nodegroup(name)
		if err != nil {
			return nil, err
		}
		return g.updates, nil
	}
	if name := r.query.Get("addonName"); name != "" {
		a, err := c.addon(name)
		if err != nil {
			return nil, err
		}
		return a.updates, nil
	}
	return c.updates, nil
}

func listUpdates(r *request, c *cluster) (any, error) {
	all, err := r.updatesOf(c)
	if err != nil {
		return nil, err
	}
	var ids []string
	for _, u := range all {
		ids = append(ids, u.ID)
	}
	// EKS promises no order.
	slices.Sort(ids)
	return list(r, "updateIds", ids)
}

func describeUpdate(r *request, c *cluster) (any, error) {
	all, err := r.updatesOf(c)
	for _, u := range all {
		if u.ID == r.path("name") {
			return reply{"update": u}, nil
		}
	}
	return nil, cmp.Or(err, notFound("No update found for ID: %s", r.path("name")))
}

func updateClusterVersion(r *request, c *cluster) (any, error) {
	var in struct {
		token

		Version string
		Force   bool
	}
	if err := cmp.Or(r.decode(&in), c.idle()); err != nil {
		return nil, err
	}
	switch to := minor(in.Version); {
	case to == 0:
		return nil, invalid("unsupported Kubernetes version %s", in.Version)
	case in.Version == c.Version:
		return nil, invalid("Cluster is already at the desired version %s", c.Version)
	case to != minor(c.Version)+1:
		return nil, invalid("Unsupported Kubernetes minor version update from %s to %s", c.Version, in.Version)
	}
	for _, g := range values(c.nodegroups) {
		if g.Version != c.Version && g.AMIType != customAMI {
			return nil, invalid("Nodegroups %s must be updated to match cluster version %s before updating cluster version", g.Name, c.Version)
		}
	}
	return r.begin(&c.updates, &c.Status, "VersionUpdate", r.delays.Upgrade, func() { c.Version = in.Version }), nil
}

func associateEncryptionConfig(r *request, c *cluster) (any, error) {
	var in struct {
		token

		EncryptionConfig []encryption
	}
	if err := cmp.Or(r.decode(&in), c.idle()); err != nil {
		return nil, err
	}
	if len(c.Encryption) > 0 || len(in.EncryptionConfig) == 0 {
		return nil, invalid("Encryption can be enabled once, and cannot be changed or disabled.")
	}
	if err := r.checkEncryption(in.EncryptionConfig); err != nil {
		return nil, err
	}
	return r.begin(&c.updates, &c.Status, "AssociateEncryptionConfig", r.delays.Update, func() { c.Encryption = in.EncryptionConfig }), nil
}

type clusterChange struct {
	token

	ResourcesVpcConfig vpcConfig
	Logging            *logging
	AccessConfig       *accessConfig
	UpgradePolicy      *upgradePolicy
	DeletionProtection *bool
}

// kind returns the one type of update that a change is.
func (in clusterChange) kind() (string, error) {
	v := in.ResourcesVpcConfig
	var kinds []string
	for kind, asked := range map[string]bool{
		"LoggingUpdate": in.Logging != nil, "AccessConfigUpdate": in.AccessConfig != nil,
		"UpgradePolicyUpdate": in.UpgradePolicy != nil, "DeletionProtectionUpdate": in.DeletionProtection != nil,
		"EndpointAccessUpdate": v.Public != nil || v.Private != nil || len(v.Sources) > 0,
		"VpcConfigUpdate":      v.Subnets != nil || v.Groups != nil,
	} {
		if asked {
			kinds = append(kinds, kind)
		}
	}
	if len(kinds) != 1 {
		return "", invalid("Only one type of update can be allowed.")
	}
	return kinds[0], nil
}

func updateClusterConfig(r *request, c *cluster) (any, error) {
	var in clusterChange
	if err := cmp.Or(r.decode(&in), c.idle()); err != nil {
		return nil, err
	}
	kind, err := in.kind()
	next := c.clusterSpec
	switch v := in.ResourcesVpcConfig; kind {
	case "LoggingUpdate":
		next.Logging, err = c.Logging.with(*in.Logging)
	case "AccessConfigUpdate":
		next.Access.Mode = in.AccessConfig.Mode
		if slices.Index(accessModes, next.Access.Mode) != slices.Index(accessModes, c.Access.Mode)+1 {
			err = invalid("Unsupported authentication mode update from %s to %s", c.Access.Mode, next.Access.Mode)
		}
	case "UpgradePolicyUpdate":
		next.Support = *in.UpgradePolicy
	case "DeletionProtectionUpdate":
		next.Protected = *in.DeletionProtection
	case "EndpointAccessUpdate":
		next.VPC.Public, next.VPC.Private = cmp.Or(v.Public, c.VPC.Public), cmp.Or(v.Private, c.VPC.Private)
		if len(v.Sources) > 0 && !sameSet(v.Sources, c.VPC.Sources) {
			next.VPC.Sources = v.Sources
		} else if *next.VPC.Public && len(next.VPC.Sources) == 0 {
			next.VPC.Sources = []string{"0.0.0.0/0"}
		}
		err = next.checkEndpoint()
	case "VpcConfigUpdate":
		err = r.move(&next.VPC, v)
	}
	if err != nil {
		return nil, err
	}
	if reflect.DeepEqual(next, c.clusterSpec) {
		return nil, invalid("Cluster is already at the desired configuration: no changes needed")
	}
	return r.begin(&c.updates, &c.Status, kind, r.delays.Update, func() {
		next.Tags = c.Tags
		c.clusterSpec = next
		switch kind {
		case "AccessConfigUpdate":
			if next.Access.Mode == "API_AND_CONFIG_MAP" {
				r.admitInitialPrincipals(c)
			}
		case "VpcConfigUpdate":
			if err := r.enterVPC(c); err != nil {
				c.Health.Issues = []issue{{"InternalFailure", err.Error()}}
			}
		}
	}), nil
}

func (r *region) move(v *vpcConfig, to vpcConfig) error {
	before, _ := r.subnetsIn(v.ID, v.Subnets)
	if to.Subnets != nil && !sameSet(to.Subnets, v.Subnets) {
		v.Subnets = to.Subnets
	}
	if to.Groups != nil && !sameSet(to.Groups, v.Groups) {
		v.Groups = to.Groups
	}
	if err := r.checkPlacement(v); err != nil {
		return err
	}
	if after, _ := r.subnetsIn(v.ID, v.Subnets); before != nil && !slices.Equal(zonesOf(before), zonesOf(after)) {
		return invalid("Provided subnets belong to the AZs %v. But they should belong to the exact set of AZs %v in which subnets were provided during cluster creation.",
			zonesOf(after), zonesOf(before))
	}
	return nil
}
