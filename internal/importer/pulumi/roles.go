package pulumi

import (
	"cmp"
	"slices"
	"strings"

	v1 "github.com/strake-k8s/strake/api/v1"
	"github.com/strake-k8s/strake/internal/importer"
	"github.com/strake-k8s/strake/internal/importer/toeks"
)

// roleARN returns the ARN of a role that exists. Pulumi looks one up by its name, which does not give the account.
func roleARN(f *importer.Field) string {
	if text := f.Text(); text == "" || strings.HasPrefix(text, "arn:") {
		return text
	}
	f.Skip("Strake needs the role's ARN, and without it makes a role of its own")
	return ""
}

// role takes a role that the program makes and Strake makes in its place, and returns its rights.
func (p *program) role(r *resource) toeks.NodeRole {
	f := p.take(r)
	toeks.Boundary(f.Lookup("permissionsBoundary"))
	// Strake's role trusts the service that it is for.
	reclaim(f.Lookup("assumeRolePolicy"))
	var role toeks.NodeRole
	grant := func(arn, from *importer.Field) {
		// A policy that is not known may take rights back.
		if role.Denies = role.Denies || arn.Incomplete() && arn.Peek() == ""; arn.Peek() != "" {
			role.Grants = append(role.Grants, toeks.Grant{Policy: toeks.Policy(arn.Text()), From: from})
		}
	}
	const inlineReason = "Strake's roles take no inline policy: give these rights to the pods under serviceAccounts"
	inline := func(policy *importer.Field) {
		role.Denies = role.Denies || policy.Peek() == "" || strings.Contains(policy.Peek(), "Deny")
	}
	role.Denies = f.Skipped("managedPolicyArns") || f.Skipped("inlinePolicies")
	f.Get("managedPolicyArns").Items()
	for _, arn := range f.Lookup("managedPolicyArns").Children() {
		grant(arn, arn)
	}
	for _, item := range f.Lookup("inlinePolicies").Children() {
		inline(item.Lookup("policy"))
	}
	for _, other := range p.all(attachmentKind, inlineKind) {
		link := other.Lookup("properties").Lookup("role")
		if p.target(link, roleKind) != r {
			continue
		}
		if link.Reclaim(); other.kind == attachmentKind {
			grant(p.take(other).Lookup("policyArn"), other.Field)
		} else {
			inline(other.Lookup("properties").Lookup("policy"))
			other.Skip(inlineReason)
		}
	}
	toeks.Retire(f, "inlinePolicies", inlineReason)
	toeks.Retire(f, "name namePrefix path description", "Strake names what it makes")
	toeks.Retire(f, "tags", "a role takes the tags under defaults")
	toeks.Retire(f, "maxSessionDuration forceDetachPolicies", "Strake's roles have no such setting")
	return role
}

// standIn returns the ARN of a role that exists. For one that the program makes, Strake's own stands in, which has
// the policies that are named.
func (p *program) standIn(f *importer.Field, policies ...string) string {
	made := p.target(f, roleKind)
	if made == nil {
		return roleARN(f)
	}
	f.Reclaim()
	for _, grant := range p.role(made).Grants {
		if !slices.Contains(policies, grant.Policy) {
			grant.From.Skip("Strake's role for this has only %s", policies[0])
		}
	}
	return ""
}

// nodeRole gives a pool the role that a field names, or notes what it needs of Strake's.
func (p *program) nodeRole(pool *toeks.Pool, f *importer.Field) {
	if p.target(f, clusterKind) == p.cluster {
		// It is one of the cluster's instanceRoles.
		f.Reclaim()
		f = p.clusterNodeRole()
	}
	if made := p.target(f, roleKind); made != nil {
		f.Reclaim()
		p.roles[made.Key] = true
		p.NeedRole(p.role(made))
	} else if pool.EKS.Role = roleARN(f); pool.EKS.Role != "" {
		p.roles[pool.EKS.Role] = true
	} else {
		p.NeedRole(toeks.NodeRole{})
	}
}

func (p *program) clusterNodeRole() *importer.Field {
	return cmp.Or(p.inputs.Lookup("instanceRole"), cmp.Or(p.inputs.Lookup("instanceRoles").Children()...))
}

// profile does the same for a self-managed pool, which names an instance profile or has the cluster's.
func (p *program) profile(pool *toeks.Pool, f *importer.Field) {
	if made := p.target(f, profileKind); made != nil {
		f.Reclaim()
		inputs := p.take(made)
		p.nodeRole(pool, inputs.Lookup("role"))
		inputs.SkipRest("Strake makes an instance profile of its own")
	} else if name := f.Text(); name != "" {
		pool.EKS.InstanceProfile = name[strings.LastIndex(name, "/")+1:]
	} else {
		p.nodeRole(pool, p.inputs.Lookup("instanceRole"))
	}
}

// otherNodeRoles lets in the cluster's instance roles that no pool has.
func (p *program) otherNodeRoles() {
	toeks.Retire(p.inputs, "customInstanceRolePolicy", "Strake's node role takes no inline policy: make it a policy, and name it under nodePolicies")
	p.inputs.Get("instanceRoles").Items()
	for _, f := range append([]*importer.Field{p.inputs.Lookup("instanceRole")}, p.inputs.Lookup("instanceRoles").Children()...) {
		if made := p.target(f, roleKind); made != nil && p.roles[made.Key] {
			f.Reclaim()
		} else if made != nil {
			refuse(f, "no pool has this role, so Strake does not make it")
		} else if arn := roleARN(f); arn != "" && !p.roles[arn] {
			importer.Set(&p.EKS.Principals, arn, v1.EKSPrincipal{Node: true})
		}
	}
}
