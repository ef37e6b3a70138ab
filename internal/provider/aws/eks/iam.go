package eks

import (
	"cmp"
	"encoding/json"
	"path"
	"slices"
	"strings"

	sdk "github.com/aws/aws-sdk-go-v2/aws"

	v1 "github.com/strake-k8s/strake/api/v1"
	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/provider/aws"
	"github.com/strake-k8s/strake/internal/provider/aws/role"
)

// The roles that Strake makes, beside those of service accounts. Each kind of node has its own, since EKS deletes the
// access entry of a managed group's role along with the group.
const (
	clusterRole     = "cluster"
	managedRole     = "nodes"
	selfManagedRole = "self-managed-nodes"
	karpenterRole   = "karpenter-nodes"
	fargateRole     = "fargate"
)

// statement is one of a policy document.
type statement struct {
	Effect    string
	Principal map[string][]string `json:",omitempty"`
	Action    []string
	Resource  []string  `json:",omitempty"`
	Condition condition `json:",omitempty"`
}

// condition holds values by key, by operator.
type condition map[string]map[string][]string

func document(statements ...statement) string {
	for i := range statements {
		statements[i].Effect = cmp.Or(statements[i].Effect, "Allow")
	}
	text, _ := json.Marshal(struct { // Text, lists and maps always encode.
		Version   string
		Statement []statement
	}{"2012-10-17", statements})
	return string(text)
}

func (c *cloud) roleARN(name string) string { return c.roles.ARN(c.account, name) }

func (c *cloud) clusterRoleARN() string { return cmp.Or(c.eks.ClusterRole, c.roleARN(clusterRole)) }

// ownRole returns the role that Strake makes for a pool, or "" if the file gives one.
func (f file) ownRole(p pool) string {
	switch {
	case p.Role != "" || p.InstanceProfile != "" || f.eks.NodeRole != "":
		return ""
	case p.managed:
		return managedRole
	}
	return selfManagedRole
}

func (c *cloud) poolRoleARN(p pool) string {
	if p.InstanceProfile != "" {
		return c.seen.givenProfiles[p.InstanceProfile]
	}
	return cmp.Or(p.Role, c.eks.NodeRole, c.roleARN(c.ownRole(p)))
}

func (f file) ec2Service() string {
	if aws.Partition(f.eks.Region) == "aws-cn" {
		return "ec2.amazonaws.com.cn"
	}
	return "ec2.amazonaws.com"
}

func (c *cloud) nodeRole(name string, more ...string) role.Role {
	r := role.Role{
		Name: name, Trust: role.TrustService(c.ec2Service()), Profile: name == selfManagedRole,
		Policies: slices.Concat([]string{"AmazonEKSWorkerNodePolicy", "AmazonEC2ContainerRegistryPullOnly"}, more, c.eks.NodePolicies),
	}
	_, ownAccount := c.eks.ServiceAccounts[addonAccounts()[vpcCNI]]
	switch cni, installed := c.addons()[vpcCNI]; {
	case !installed || ownAccount || cni.Role != "":
	case c.eks.VPCCNI.IPv6:
		r.Inline = document(statement{Resource: []string{"*"}, Action: []string{
			"ec2:AssignIpv6Addresses", "ec2:DescribeInstances", "ec2:DescribeTags", "ec2:DescribeNetworkInterfaces", "ec2:DescribeInstanceTypes",
		}}, statement{Action: []string{"ec2:CreateTags"}, Resource: []string{c.arn("ec2", "network-interface/*")}})
	default:
		r.Policies = append(r.Policies, "AmazonEKS_CNI_Policy")
	}
	return r
}

func (c *cloud) wantedRoles() []role.Role {
	var roles []role.Role
	if c.eks.ClusterRole == "" {
		r := role.Role{Name: clusterRole, Trust: role.TrustService("eks.amazonaws.com"), Policies: []string{"AmazonEKSClusterPolicy"}}
		if sdk.ToBool(c.eks.VPCCNI.PodENI) {
			r.Policies = append(r.Policies, "AmazonEKSVPCResourceController")
		}
		roles = append(roles, r)
	}
	for _, name := range []string{managedRole, selfManagedRole} {
		if slices.ContainsFunc(c.pools(), func(p pool) bool { return c.ownRole(p) == name }) {
			roles = append(roles, c.nodeRole(name))
		}
	}
	if c.eks.Karpenter != nil {
		roles = append(roles, c.nodeRole(karpenterRole, "AmazonSSMManagedInstanceCore"))
	}
	if slices.ContainsFunc(sortedKeys(c.eks.Fargate), func(name string) bool { return c.eks.Fargate[name].Role == "" }) {
		trust := document(statement{
			Principal: map[string][]string{"Service": {"eks-fargate-pods.amazonaws.com"}}, Action: []string{"sts:AssumeRole"},
			Condition: condition{"ArnLike": {"aws:SourceArn": {c.arn("eks", "fargateprofile/"+c.Name+"/*")}}},
		})
		roles = append(roles, role.Role{Name: fargateRole, Trust: func() string { return trust }, Policies: []string{"AmazonEKSFargatePodExecutionRolePolicy"}})
	}
	accounts := c.accounts()
	for _, key := range sortedKeys(accounts) {
		if accounts[key].Role == "" {
			roles = append(roles, c.roleOfAccount(key, accounts[key]))
		}
	}
	return roles
}

func accountRole(key string) string { return "account/" + key }

func (c *cloud) accountRoleARN(key string) string {
	return cmp.Or(c.accounts()[key].Role, c.roleARN(accountRole(key)))
}

func (c *cloud) roleOfAccount(key string, account v1.EKSServiceAccount) role.Role {
	r := role.Role{Name: accountRole(key), Policies: account.Policies, Trust: role.TrustService("pods.eks.amazonaws.com", "sts:TagSession")}
	switch {
	case len(account.Policy) > 0:
		policy := map[string]any{"Version": "2012-10-17"}
		for key, value := range account.Policy {
			policy[key] = value
		}
		text, _ := json.Marshal(policy) // The file's decoder lets in only what JSON can hold.
		r.Inline = string(text)
	case key == karpenterAccount && c.eks.Karpenter != nil:
		r.Inline = c.controllerPolicy()
	case key == balancerAccount && c.brings(config.LoadBalancer):
		r.Inline = c.balancerPolicy()
	case key == ebsAccount:
		r.Inline = c.volumeKeyPolicy()
	}
	if account.IRSA {
		r.Needs, r.Trust = []engine.Address{c.oidcAddress()}, func() string {
			issuer := c.issuer()
			if issuer == "" {
				return ""
			}
			return document(statement{
				Principal: map[string][]string{"Federated": {c.issuerARN()}}, Action: []string{"sts:AssumeRoleWithWebIdentity"},
				Condition: condition{"StringEquals": {
					issuer + ":sub": {"system:serviceaccount:" + strings.Replace(key, "/", ":", 1)}, issuer + ":aud": {audience},
				}},
			})
		}
	}
	return r
}

// volumeKeyPolicy lets the EBS driver use the storage classes' keys, which AWS's own policy for it does not.
func (f file) volumeKeyPolicy() string {
	var keys []string
	for _, class := range f.eks.StorageClasses {
		if class.KMSKey != "" {
			keys = append(keys, class.KMSKey)
		}
	}
	var statements []statement
	for _, key := range set(keys) {
		use := statement{Action: []string{"kms:Decrypt", "kms:DescribeKey", "kms:Encrypt", "kms:GenerateDataKey*", "kms:ReEncrypt*"}, Resource: []string{key}}
		// An alias's ARN in a policy gives nothing on its key.
		if account, alias, isAlias := strings.Cut(key, ":alias/"); isAlias {
			use.Resource, use.Condition = []string{account + ":key/*"}, condition{"ForAnyValue:StringEquals": {"kms:ResourceAliases": {"alias/" + alias}}}
		}
		statements = append(statements, use, statement{
			Action: []string{"kms:CreateGrant"}, Resource: use.Resource,
			Condition: use.Condition.with(condition{"Bool": {"kms:GrantIsForAWSResource": {"true"}}}),
		})
	}
	if statements == nil {
		return ""
	}
	return document(statements...)
}

func (p *planner) iam() {
	var roles []role.Role
	wanted := map[string]string{}
	if !p.Destroy {
		roles = p.wantedRoles()
		for _, pool := range p.pools() {
			switch {
			case pool.InstanceProfile != "" && p.poolRoleARN(pool) == "":
				p.refuse("pool %s: there is no instance profile %s with a role in it", pool.name, pool.InstanceProfile)
			case !pool.managed && pool.InstanceProfile == "" && p.ownRole(pool) == "":
				wanted[p.profileName(pool)] = path.Base(p.poolRoleARN(pool))
			}
		}
	}
	p.add(p.roles.Plan(roles)...)
	for _, name := range set(slices.Concat(sortedKeys(wanted), sortedKeys(p.seen.instanceProfiles))) {
		p.instanceProfile(name, wanted[name])
	}
	p.oidcProvider()
}
