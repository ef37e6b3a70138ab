package ec2

import (
	"errors"
	"slices"
	"strings"

	sdk "github.com/aws/aws-sdk-go-v2/aws"

	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/provider"
	"github.com/strake-k8s/strake/internal/provider/aws"
	"github.com/strake-k8s/strake/internal/provider/aws/role"
	"github.com/strake-k8s/strake/internal/provider/aws/vpc"
)

// This file has what Kubernetes needs of AWS. Which add-ons the cluster gets is final only when Plan runs, after the
// machines were compared. So a machine's role and tags never depend on that: only the role's policy and a group's tag do.

// owned is the value of aws.KubernetesTag on what only one cluster uses.
const owned = "owned"

// pullPolicy is AWS's own for pulling from ECR.
const pullPolicy = "AmazonEC2ContainerRegistryPullOnly"

// Controllers implements provider.Cloud. It has no credentials, since the controllers use their machine's role.
func (c *cloud) Controllers() provider.Controllers {
	settings := provider.Controllers{Region: c.settings.Region, Network: c.network.ID(vpc.Address)}
	for _, node := range c.file.Nodes {
		if w := c.wants[node.Name]; w != nil && node.ControlPlane() && settings.Subnet == "" {
			settings.Subnet = c.network.ID(w.subnet.Address)
		}
	}
	return settings
}

// shouldEquip reports whether machines get the roles and the tag that Kubernetes needs. Those that were made without
// them stay as they are until the file asks for a controller.
func (c *cloud) shouldEquip(seen *observed) bool {
	key := aws.KubernetesTag(c.file.Name)
	return c.file.InstallsKubernetes() && (len(seen.machines) == 0 || is(c.file.Asks(config.Storage)) || is(c.file.Asks(config.LoadBalancer)) ||
		slices.ContainsFunc(seen.machines, func(m *machine) bool { return m.tags[key] != "" }))
}

// checkEquipped refuses to install a controller, by default, on machines that were made without what it needs.
func (p *planner) checkEquipped() error {
	if p.seen.equips || p.NothingStays() || !p.Until.Reaches(engine.Kubernetes) || !p.file.Wants(config.Storage) && !p.file.Wants(config.LoadBalancer) {
		return nil
	}
	return errors.New("the machines were made without the IAM roles that storage and load balancers need: " +
		"under kubernetes, set `storage: true` or `loadBalancer: true` to add those, or set both to false")
}

// hasRole reports whether Strake makes a role for a node.
func (c *cloud) hasRole(node config.Node) bool {
	return len(node.EC2.Policies) > 0 || node.EC2.InstanceProfile == "" && (c.seen.equips || node.ControlPlane() && c.file.BackupsUseRole())
}

// showsRoles reports whether the file or a machine shows that the cluster has roles, without a look at IAM.
func (c *cloud) showsRoles(seen *observed) bool {
	return slices.ContainsFunc(c.file.Nodes, func(n config.Node) bool { return len(n.EC2.Policies) > 0 }) ||
		slices.ContainsFunc(seen.machines, func(m *machine) bool {
			return m.IamInstanceProfile != nil && strings.Contains(sdk.ToString(m.IamInstanceProfile.Arn), c.roles.Path())
		})
}

// wantedRoles gives the controllers' rights to the roles of control planes. No role serves a worker as well, since a
// pool's nodes are all of one kind.
func (c *cloud) wantedRoles(wants []*want) (all []role.Role) {
	for _, w := range wants {
		if w.role == "" || slices.ContainsFunc(all, func(r role.Role) bool { return r.Name == w.role }) {
			continue
		}
		r := role.Role{Name: w.role, Trust: role.TrustService("ec2.amazonaws.com"), Policies: w.EC2.Policies, Profile: true}
		if c.seen.equips {
			r.Policies = append(slices.Clip(r.Policies), pullPolicy)
		}
		if w.ControlPlane() {
			r.Inline = controlPlanePolicy(c.file, c.seen.equips)
		}
		all = append(all, r)
	}
	return all
}

// groupTags marks the one group that the cloud controller opens to its load balancers. It refuses an instance with two.
func (c *cloud) groupTags(group string) map[string]string {
	if group != nodesGroup || !c.seen.equips || !c.file.Wants(config.LoadBalancer) {
		return nil
	}
	return map[string]string{aws.KubernetesTag(c.file.Name): owned}
}

// warnOfProfiles says what a profile of the user's needs, and where pods can take the controllers' rights.
func (p *planner) warnOfProfiles(wants []*want) {
	if i := slices.IndexFunc(wants, func(w *want) bool { return w.ControlPlane() && w.EC2.InstanceProfile != "" }); i >= 0 && p.file.BackupsUseRole() {
		p.Warnf("Strake never changes the instance profile %s. For scheduled backups, its role needs the policy in docs/backups.md", wants[i].EC2.InstanceProfile)
	}
	if i := slices.IndexFunc(wants, func(w *want) bool { return w.ControlPlane() && w.hops() > 1 }); i >= 0 && p.file.BackupsUseRole() {
		p.Warnf("%s has ec2.metadataHopLimit %d, so any pod on it can delete the scheduled backups: remove that setting from control planes", wants[i].Name, wants[i].hops())
	}
	if !p.seen.equips {
		return
	}
	var controllers []string
	if p.file.Wants(config.LoadBalancer) {
		controllers = append(controllers, "the cloud controller")
	}
	if p.file.Wants(config.Storage) {
		controllers = append(controllers, "the EBS driver")
	}
	rights, said := strings.Join(controllers, " and "), map[string]bool{}
	once := func(key, format string, values ...any) {
		if !said[key] {
			said[key] = true
			p.Warnf(format, values...)
		}
	}
	for _, w := range wants {
		profile, controls := w.EC2.InstanceProfile, w.ControlPlane() && rights != ""
		if controls && w.hops() > 1 {
			once("hops", "%s has ec2.metadataHopLimit %d, so any pod on it can take the rights of %s: remove that setting from control planes", w.Name, w.hops(), rights)
		}
		switch {
		case profile == "":
		case controls:
			once("control/"+profile, "Strake never changes the instance profile %s. Its role needs the rights of %s, which docs/ec2.md lists, "+
				"and %s to pull from ECR. Give it to no worker", profile, rights, pullPolicy)
		case p.current(w.Name) == nil:
			once("pull/"+profile, "Strake never changes the instance profile %s. To pull from ECR, its role needs %s", profile, pullPolicy)
		}
	}
}

// warnOfTaggedGroups warns of the first node that will not have exactly one group with the cloud controller's tag.
func (p *planner) warnOfTaggedGroups(wants []*want) {
	if !p.seen.equips || !p.file.Wants(config.LoadBalancer) {
		return
	}
	key := aws.KubernetesTag(p.file.Name)
	_, onAll := p.file.Defaults.Tags[key]
	for _, w := range wants {
		tagged := slices.DeleteFunc(slices.Clone(w.groups), func(group string) bool {
			if !aws.IsID(group, "sg") {
				return group != nodesGroup && !onAll
			}
			_, has := p.network.TagsOf(group)[key]
			return !has
		})
		switch {
		case len(tagged) == 0:
			p.Warnf("no Service will get a load balancer until %s has the tag %s=shared, and Strake never changes that group", w.groups[0], key)
			return
		case len(tagged) > 1:
			p.Warnf("no Service will get a load balancer while several security groups of %s have the tag %s: leave it on only one of %s",
				w.Name, key, joined(tagged))
			return
		}
	}
}
