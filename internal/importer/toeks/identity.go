package toeks

import (
	"path"
	"regexp"
	"slices"
	"strings"

	v1 "github.com/strake-k8s/strake/api/v1"
	"github.com/strake-k8s/strake/internal/importer"
)

var (
	iamARN    = regexp.MustCompile(`^arn:aws[a-z-]*:iam::[0-9]{12}:(root$|(role|user)/[!-~]+$)`)
	awsPolicy = regexp.MustCompile(`^arn:aws[a-z-]*:iam::aws:policy/`)
	// reservedUser matches the names that an access entry cannot have.
	reservedUser = regexp.MustCompile(`^(system|eks|aws|amazon|iam):`)
)

// IsPrincipal reports whether text is the ARN of an IAM role or user.
func IsPrincipal(text string) bool { return iamARN.MatchString(text) }

// Policy returns the name of one of AWS's policies, and the ARN of any other.
func Policy(arn string) string { return awsPolicy.ReplaceAllString(arn, "") }

// Authentication sets where principals are looked up, from one of EKS's names for that.
func (t *Target) Authentication(f *importer.Field, absent v1.EKSAuthentication) {
	modes := map[string]v1.EKSAuthentication{"": absent, "API": "", "API_AND_CONFIG_MAP": v1.EKSAuthBoth, "CONFIG_MAP": v1.EKSAuthConfigMap}
	var known bool
	if t.EKS.Authentication, known = modes[f.Text()]; !known {
		f.Reject("must be API, API_AND_CONFIG_MAP or CONFIG_MAP")
	}
}

// Mapping adds a row of aws-auth. Add those before access entries, which EKS prefers.
func (t *Target) Mapping(row, arn *importer.Field) {
	username, groups := row.Get("username"), row.Get("groups")
	switch {
	case t.EKS.Authentication == "":
		row.Skip("aws-auth has no effect in the authentication mode API, so this lets nobody in")
	case slices.Contains(groups.Texts(), "system:nodes") && username.Text() == "system:node:{{EC2PrivateDNSName}}":
		for _, group := range groups.Items() {
			if name := group.Text(); name != "system:nodes" && name != "system:bootstrappers" {
				group.Skip("the role of nodes takes no other groups")
			}
		}
		t.principal(row, arn, v1.EKSPrincipal{Node: true})
	default:
		t.principal(row, arn, t.person(username, groups))
	}
}

func (t *Target) person(username, groups *importer.Field) v1.EKSPrincipal {
	entries := t.EKS.Authentication != v1.EKSAuthConfigMap
	for _, group := range groups.Items() {
		if name := group.Text(); entries && name != "system:masters" && strings.HasPrefix(name, "system:") {
			group.Skip("an access entry cannot have this group")
		}
	}
	if entries && reservedUser.MatchString(username.Text()) {
		username.Skip("an access entry cannot have this name")
		username = nil
	}
	return v1.EKSPrincipal{Username: username.Text(), Groups: groups.Texts()}
}

// Entry adds an access entry. The tools differ in three keys, and in whether policies is a list or a map.
func (t *Target) Entry(entry, arn, username *importer.Field, policies []*importer.Field, policyKey string) {
	switch kind := entry.Get("type").Text(); {
	case entry.Skipped("type"):
		entry.Skip("its type is not known")
		return
	case t.EKS.Authentication == v1.EKSAuthConfigMap:
		entry.Skip("access entries have no effect in the authentication mode CONFIG_MAP, so this lets nobody in")
		return
	case kind == "EC2_LINUX":
		t.principal(entry, arn, v1.EKSPrincipal{Node: true})
		return
	case kind != "" && kind != "STANDARD":
		entry.Skip("Strake makes access entries of the types STANDARD and EC2_LINUX only")
		return
	}
	p := t.person(username, entry.Get("kubernetesGroups"))
	for _, policy := range policies {
		name, scope := path.Base(policy.Get(policyKey).Text()), policy.Get("accessScope")
		kind, namespaces := scope.Get("type").Text(), scope.Get("namespaces").Texts()
		switch _, twice := p.Policies[name]; {
		case twice:
			policy.Skip("the entry has this policy already")
		case policy.Get(policyKey) == nil:
			policy.Skip("it has no %s that is known", policyKey)
		case len(namespaces) == 0 && kind != "cluster":
			policy.Skip("its scope is neither the cluster nor any namespace")
		default:
			importer.Put(&p.Policies, name, v1.EKSAccessScope{Namespaces: namespaces})
		}
	}
	t.principal(entry, arn, p)
}

func (t *Target) principal(source, arn *importer.Field, p v1.EKSPrincipal) {
	key := arn.Text()
	if !IsPrincipal(key) {
		source.Skip("it has no ARN of an IAM role or user, with an account of 12 digits")
		return
	}
	t.principals[key].Skip("line %d has the same ARN, and takes precedence", source.Line)
	delete(t.principals, key)
	delete(t.EKS.Principals, key)
	importer.Put(&t.principals, key, source)
	importer.Put(&t.EKS.Principals, key, p)
}

// Boundary refuses a permissions boundary of a role that the cluster cannot do without.
func Boundary(f *importer.Field) {
	if f.Text() != "" || f.Incomplete() {
		f.Reject("limits a role, and Strake would make that role without the limit: give the ARN of a role that has the boundary, or remove this setting")
	}
}

// NodeRole is a role that the other tool makes for one pool.
type NodeRole struct {
	Grants []Grant
	// Denies says that the role has a policy that may take some of the grants back.
	Denies bool
}

// Grant is a managed policy, with the field that asks for it, if any does.
type Grant struct {
	Policy string
	From   *importer.Field
}

// NeedRole notes that a pool takes the role that Strake makes.
func (t *Target) NeedRole(role NodeRole) { t.roles = append(t.roles, role) }

// ShareRoles gives Strake's node roles the policies that every pool had, so that no node gains one.
func (t *Target) ShareRoles() {
	own := []string{"AmazonEKSWorkerNodePolicy", "AmazonEC2ContainerRegistryPullOnly", "AmazonEKS_CNI_Policy"}
	holders := map[string]int{}
	for _, role := range t.roles {
		seen := map[string]bool{}
		for _, grant := range role.Grants {
			if !seen[grant.Policy] && !role.Denies {
				holders[grant.Policy]++
			}
			seen[grant.Policy] = true
		}
	}
	for _, role := range t.roles {
		for _, grant := range role.Grants {
			switch {
			case slices.Contains(own, grant.Policy), slices.Contains(t.EKS.NodePolicies, grant.Policy):
			case holders[grant.Policy] == len(t.roles):
				t.EKS.NodePolicies = append(t.EKS.NodePolicies, grant.Policy)
			default:
				grant.From.Skip("all nodes share Strake's role, and not all had the whole of this policy: use serviceAccounts, or the pool's eks.role")
			}
		}
	}
}
