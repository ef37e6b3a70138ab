package eks

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	sdk "github.com/aws/aws-sdk-go-v2/aws"

	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/provider"
	"github.com/strake-k8s/strake/internal/provider/aws/vpc"
)

const sshPort = 22

// newClusterFields shows who can reach a new cluster's API. The private endpoint's sources are rules of its security group.
func (p *planner) newClusterFields() []engine.Field {
	e := p.endpoints()
	return slices.Concat(
		engine.Differ("version", "", p.Kubernetes.Version),
		engine.Differ("endpoint.public", "", strconv.FormatBool(*e.EndpointPublicAccess)),
		engine.DifferSets("access.api", nil, p.publicSources()),
		engine.Differ("endpoint.private", "", strconv.FormatBool(*e.EndpointPrivateAccess)),
		p.net.GivenRules([]string{p.eks.ClusterSecurityGroup.ID}),
		engine.Differ("secretsKey", "", p.eks.SecretsKey),
	)
}

// publicSources returns whom the public endpoint is to admit. EKS takes an empty list for everyone.
func (f file) publicSources() []string {
	public, _ := f.apiSources()
	if orTrue(f.eks.Endpoint.Public) && len(public) == 0 {
		return []string{"0.0.0.0/0"}
	}
	return public
}

// newPoolFields shows what a new pool's nodes are, who can reach them, and their disks.
func (p *planner) newPoolFields(pool pool) []engine.Field {
	n := p.wantedNodes(pool)
	fields := []engine.Field{{Path: "count", To: strconv.Itoa(n.count)}}
	if pool.scaled {
		fields = append(fields, engine.Field{Path: "scale.min", To: strconv.Itoa(int(pool.size.min))}, engine.Field{Path: "scale.max", To: strconv.Itoa(int(pool.size.max))})
	}
	addresses := map[bool]string{true: "IPv4", false: "none"}[n.public]
	if p.eks.VPCCNI.IPv6 {
		addresses = map[bool]string{true: "IPv4, IPv6", false: "IPv6"}[n.public]
	}
	groups := p.poolGroups(pool)
	return slices.Concat(fields,
		engine.Differ("machine.type", "", cmp.Or(strings.Join(set(pool.types), ", "), n.instanceType)),
		engine.Differ("machine.spot", "", strconv.FormatBool(n.spot)),
		engine.Differ("publicAddress", "", addresses),
		engine.DifferSets("securityGroups", nil, groups), p.net.GivenRules(groups),
		p.diskFields(pool),
	)
}

func (p *planner) diskFields(pool pool) (fields []engine.Field) {
	if pool.LaunchTemplate == nil {
		e := pool.volume()
		return engine.Differ("rootDisk", "", provider.DiskText(int(*e.VolumeSize), string(e.VolumeType), *e.Encrypted, !*e.DeleteOnTermination))
	}
	if data := p.seen.givenTemplates[pool.name]; data != nil {
		for _, mapping := range data.BlockDeviceMappings {
			if e := mapping.Ebs; e != nil && e.VolumeSize != nil {
				text := provider.DiskText(int(*e.VolumeSize), string(cmp.Or(e.VolumeType, "gp2")), sdk.ToBool(e.Encrypted), !orTrue(e.DeleteOnTermination))
				fields = append(fields, engine.Field{Path: "disks." + sdk.ToString(mapping.DeviceName), To: text})
			}
		}
	}
	return fields
}

// poolGroups returns the names or ids of a pool's security groups, without the one that EKS makes.
func (p *planner) poolGroups(pool pool) []string {
	if pool.LaunchTemplate != nil {
		if data := p.seen.givenTemplates[pool.name]; data != nil {
			return set(templateGroups(data))
		}
		return nil
	}
	groups := append([]string{cmp.Or(pool.SecurityGroup, p.eks.NodeSecurityGroup.ID, nodeGroup)}, pool.ExtraSecurityGroups...)
	if len(pool.rules()) > 0 {
		groups = append(groups, poolGroup(pool.name))
	}
	return set(groups)
}

// warnOfExposure compares who can reach the API and the nodes' SSH now and after the plan.
func (p *planner) warnOfExposure(planned []vpc.Group) {
	var exposure provider.Exposure
	var before []string
	if k := p.seen.cluster; k != nil && k.ResourcesVpcConfig != nil && k.ResourcesVpcConfig.EndpointPublicAccess {
		before = k.ResourcesVpcConfig.PublicAccessCidrs
	}
	exposure.Compare(provider.API, "its public endpoint", before, p.publicSources())
	for _, pool := range p.pools() {
		var had []string
		i := slices.IndexFunc(p.seen.groups, func(g group) bool { return g.pool == pool.name })
		// Nodes that gain public addresses are as newly exposed as those that are made.
		if data := p.seen.templateOf(pool.name); data != nil && i >= 0 && (p.presentNodes(p.seen.groups[i]).public || !p.wantedNodes(pool).public) {
			had = templateGroups(data)
		}
		exposure.Compare(provider.SSH, "pool "+pool.name, p.net.Sources(sshPort, had, nil), p.net.Sources(sshPort, p.poolGroups(pool), planned))
	}
	if group := []string{cmp.Or(p.eks.NodeSecurityGroup.ID, nodeGroup)}; p.eks.Karpenter != nil {
		exposure.Compare(provider.SSH, "Karpenter's nodes", p.net.Sources(sshPort, group, nil), p.net.Sources(sshPort, group, planned))
	}
	p.result.Warnings = append(p.result.Warnings, exposure.Warnings()...)
}
