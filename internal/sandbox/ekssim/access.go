package ekssim

import (
	"cmp"
	"encoding/base64"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/strake-k8s/strake/internal/sandbox"
	"github.com/strake-k8s/strake/internal/sandbox/awssim"
)

const (
	policyPrefix = "arn:aws:eks::aws:cluster-access-policy/"
	clusterAdmin = policyPrefix + "AmazonEKSClusterAdminPolicy"
	standard     = "STANDARD"
)

// policyRoles are the ClusterRoles that stand in for each access policy. Without controllers, admin, edit and view are
// empty, so these are the ones that they gather.
var policyRoles = map[string][]string{
	clusterAdmin:                              {"cluster-admin"},
	policyPrefix + "AmazonEKSAdminPolicy":     {"system:aggregate-to-admin", "system:aggregate-to-edit", "system:aggregate-to-view"},
	policyPrefix + "AmazonEKSEditPolicy":      {"system:aggregate-to-edit", "system:aggregate-to-view"},
	policyPrefix + "AmazonEKSAdminViewPolicy": {"system:aggregate-to-view"},
	policyPrefix + "AmazonEKSViewPolicy":      {"system:aggregate-to-view"},
}

var (
	principalARN = regexp.MustCompile(`^arn:aws:iam::(\d{12}):(root$|(?:role|user)/)(?:.*/)?([^/]*)$`)
	reservedName = regexp.MustCompile(`^(system|eks|aws|amazon|iam):`)
)

type entrySpec struct {
	Principal string   `json:"principalArn"`
	Type      string   `json:"type"`
	Username  string   `json:"username"`
	Groups    []string `json:"kubernetesGroups"`
	Tags      tags     `json:"tags"`
}

type accessEntry struct {
	entrySpec

	ARN       string  `json:"accessEntryArn"`
	Cluster   string  `json:"clusterName"`
	CreatedAt float64 `json:"createdAt"`

	// principalID tells the principal from a later one of the same name.
	principalID string
	policies    map[string]grant
}

type grant struct {
	Policy string `json:"policyArn"`
	Scope  struct {
		Type       string   `json:"type"`
		Namespaces []string `json:"namespaces"`
	} `json:"accessScope"`
}

// group is the one that a grant puts its user in, for a namespace or for none.
func (g grant) group(namespace string) string {
	return "eks:" + strings.TrimPrefix(g.Policy, policyPrefix) + ":" + namespace
}

func (g grant) namespaces() []string {
	if g.Scope.Type == "cluster" {
		return []string{""}
	}
	return g.Scope.Namespaces
}

func principalOf(caller awssim.Caller) string { return cmp.Or(caller.Role, caller.ARN) }

// withoutPath is a principal as aws-auth names it.
func withoutPath(arn string) string {
	return principalARN.ReplaceAllString(arn, "arn:aws:iam::$1:$2$3")
}

func defaultUsername(principal string) string {
	if m := principalARN.FindStringSubmatch(principal); m != nil && m[2] == "role/" {
		return "arn:aws:sts::" + m[1] + ":assumed-role/" + m[3] + "/{{SessionName}}"
	}
	return principal
}

func (r *region) admit(c *cluster, spec entrySpec) *accessEntry {
	switch spec.Type {
	case standard:
		spec.Username = cmp.Or(spec.Username, defaultUsername(spec.Principal))
	case "FARGATE_LINUX":
		spec.Username, spec.Groups = "system:node:{{SessionName}}", []string{"system:bootstrappers", "system:nodes", "system:node-proxier"}
	default:
		spec.Username, spec.Groups = "system:node:{{EC2PrivateDNSName}}", []string{"system:nodes"}
	}
	e := &accessEntry{
		entrySpec: spec, ARN: r.arn("eks", "access-entry", c.Name, awssim.UUID()), Cluster: c.Name, CreatedAt: epoch(),
		principalID: r.principalID(spec.Principal), policies: map[string]grant{},
	}
	c.entries[e.Principal] = e
	return e
}

// admitOwn makes an entry that EKS makes by itself, unless there is one.
func (r *region) admitOwn(c *cluster, principal, kind string) *accessEntry {
	if c.Access.Mode == "CONFIG_MAP" || c.entries[principal] != nil {
		return nil
	}
	return r.admit(c, entrySpec{Principal: principal, Type: kind, Tags: tags{}})
}

// admitInitialPrincipals makes the entries that a cluster has as soon as it can have any.
func (r *region) admitInitialPrincipals(c *cluster) {
	r.admitOwn(c, "arn:aws:iam::"+awssim.Account+":role/aws-service-role/eks.amazonaws.com/AWSServiceRoleForAmazonEKS", standard)
	if c.admin != "" {
		if e := r.admitOwn(c, c.admin, standard); e != nil {
			g := grant{Policy: clusterAdmin}
			g.Scope.Type = "cluster"
			e.policies[clusterAdmin] = g
		}
	}
	for _, g := range c.nodegroups {
		r.admitOwn(c, g.Role, "EC2_LINUX")
	}
	for _, p := range c.profiles {
		r.admitOwn(c, p.Role, "FARGATE_LINUX")
	}
}

// release removes the entry of a role that no node group or Fargate profile has any more, whoever made the entry and
// whatever other nodes need it.
func (c *cluster) release(role string) {
	if e := c.entries[role]; e != nil && e.Type != standard && !c.manages(role) {
		delete(c.entries, role)
	}
}

func (c *cluster) manages(role string) bool {
	return slices.ContainsFunc(values(c.nodegroups), func(g *nodegroup) bool { return g.Role == role }) ||
		slices.ContainsFunc(values(c.profiles), func(p *fargateProfile) bool { return p.Role == role })
}

func (c *cluster) hasEntries() error {
	if c.Access.Mode == "CONFIG_MAP" {
		return wrongState("The cluster's authentication mode must be set to one of [API, API_AND_CONFIG_MAP] to perform this operation.")
	}
	return c.serving()
}

// inEntry is for the calls whose path names an access entry.
func inEntry(handle func(*request, *cluster, *accessEntry) (any, error)) handler {
	return inCluster(func(r *request, c *cluster) (any, error) {
		if err := c.hasEntries(); err != nil {
			return nil, err
		}
		if e := c.entries[r.path("name")]; e != nil {
			return handle(r, c, e)
		}
		return nil, notFound("The specified principalArn could not be found. You can view your available access entries with 'list-access-entries'.")
	})
}

func (e entrySpec) checkIdentity() error {
	if e.Type != standard && (len(e.Groups) > 0 || e.Username != "") {
		return invalid("setting the kubernetesGroups or username is not allowed when the type is %q", e.Type)
	}
	for _, name := range append([]string{e.Username}, e.Groups...) {
		if reservedName.MatchString(name) {
			return invalid("The name %s is invalid, it cannot start with %s", name, reservedName.FindString(name))
		}
	}
	return nil
}

func createAccessEntry(r *request, c *cluster) (any, error) {
	var in struct {
		token
		entrySpec
	}
	if err := cmp.Or(r.decode(&in), c.hasEntries()); err != nil {
		return nil, err
	}
	in.Type = cmp.Or(in.Type, standard)
	m := principalARN.FindStringSubmatch(in.Principal)
	_, known := r.role(in.Principal)
	switch {
	case m == nil:
		return nil, invalid("The principalArn parameter format is not valid")
	case c.entries[in.Principal] != nil:
		return nil, inUse("The specified access entry resource is already in use on this cluster.")
	case strings.Contains(in.Principal, ":role/aws-service-role/"):
		return nil, invalid("The caller is not allowed to modify access entries with a principalArn value of a Service Linked Role")
	// The account is taken to have whatever people and roles a file lets in, unless it is known to have them otherwise.
	case !known && (in.Type != standard || m[1] == awssim.Account && m[2] == "role/" && r.cloud.Role(m[3]) != nil):
		return nil, invalid("The specified principalArn is invalid: invalid principal.")
	case !slices.Contains([]string{standard, "EC2", "EC2_LINUX", "EC2_WINDOWS", "FARGATE_LINUX", "HYBRID_LINUX"}, in.Type):
		return nil, invalid("The type %s is not valid", in.Type)
	}
	if err := cmp.Or(in.checkIdentity(), in.Tags.check()); err != nil {
		return nil, err
	}
	return reply{"accessEntry": r.admit(c, in.entrySpec)}, nil
}

func listAccessEntries(r *request, c *cluster) (any, error) {
	if err := c.hasEntries(); err != nil {
		return nil, err
	}
	policy := r.query.Get("associatedPolicyArn")
	return list(r, "accessEntries", slices.DeleteFunc(keys(c.entries), func(principal string) bool {
		return c.entries[principal].policies[policy].Policy != policy
	}))
}

func describeAccessEntry(_ *request, _ *cluster, e *accessEntry) (any, error) {
	return reply{"accessEntry": e}, nil
}

// updateAccessEntry replaces the groups and the name: one that is left out goes back to its default.
func updateAccessEntry(r *request, _ *cluster, e *accessEntry) (any, error) {
	var in struct {
		token

		KubernetesGroups []string
		Username         string
	}
	if err := r.decode(&in); err != nil {
		return nil, err
	}
	if e.Type != standard {
		return nil, invalid("An access entry of type %s cannot be updated", e.Type)
	}
	if err := (entrySpec{Type: standard, Username: in.Username, Groups: in.KubernetesGroups}).checkIdentity(); err != nil {
		return nil, err
	}
	e.Groups, e.Username = in.KubernetesGroups, cmp.Or(in.Username, defaultUsername(e.Principal))
	return reply{"accessEntry": e}, nil
}

func deleteAccessEntry(_ *request, c *cluster, e *accessEntry) (any, error) {
	delete(c.entries, e.Principal)
	return nil, nil
}

func associateAccessPolicy(r *request, c *cluster, e *accessEntry) (any, error) {
	var g grant
	switch err := r.decode(&g); {
	case err != nil:
		return nil, err
	case e.Type != standard:
		return nil, invalid(`This operation can only be performed on Access Entries with a type of "STANDARD".`)
	case policyRoles[g.Policy] == nil:
		return nil, notFound("The specified policyArn could not be found. You can view available access policies with 'list-access-policies'.")
	case g.Scope.Type != "cluster" && g.Scope.Type != "namespace", (g.Scope.Type == "namespace") != (len(g.Scope.Namespaces) > 0):
		return nil, invalid("The access scope is cluster with no namespaces, or namespace with at least one.")
	}
	e.policies[g.Policy] = g
	return reply{"associatedAccessPolicy": g, "clusterName": c.Name, "principalArn": e.Principal}, nil
}

func disassociateAccessPolicy(r *request, _ *cluster, e *accessEntry) (any, error) {
	if _, found := e.policies[r.path("policy")]; !found {
		return nil, notFound("The specified policyArn is not associated with the access entry.")
	}
	delete(e.policies, r.path("policy"))
	return nil, nil
}

func listAssociatedAccessPolicies(r *request, _ *cluster, e *accessEntry) (any, error) {
	return list(r, "associatedAccessPolicies", values(e.policies))
}

// identify says who a principal is in Kubernetes. An access entry comes before a row of aws-auth.
func (r *region) identify(c *cluster, principal string) (sandbox.User, bool) {
	if e := c.entries[principal]; e != nil && e.principalID == r.principalID(principal) {
		user := sandbox.User{Name: e.Username, Groups: slices.Clone(e.Groups)}
		for _, g := range e.policies {
			for _, namespace := range g.namespaces() {
				user.Groups = append(user.Groups, g.group(namespace))
			}
			if g.Policy == clusterAdmin && g.Scope.Type == "cluster" {
				user.Groups = append(user.Groups, "system:masters")
			}
		}
		return user, true
	}
	if c.Access.Mode == "CONFIG_MAP" && principal == c.admin {
		return sandbox.User{Name: "kubernetes-admin", Groups: []string{"system:masters"}}, true
	}
	user, mapped := c.mappings[withoutPath(principal)]
	return user, mapped && c.Access.Mode != "API"
}

// authenticate reads a token, which is a presigned call to STS. The call is checked here and never sent.
func (r *region) authenticate(c *cluster, bearer string) (user sandbox.User, known bool) {
	encoded, ok := strings.CutPrefix(bearer, "k8s-aws-v1.")
	address, err := base64.RawURLEncoding.DecodeString(encoded)
	if !ok || err != nil || len(bearer) > 4096 {
		return sandbox.User{}, false
	}
	call, err := http.NewRequestWithContext(r.ctx, http.MethodGet, string(address), nil)
	if err != nil {
		return sandbox.User{}, false
	}
	query := call.URL.Query()
	for name := range query {
		ok = ok && slices.Contains([]string{
			"Action", "Version", "X-Amz-Algorithm", "X-Amz-Credential", "X-Amz-Date", "X-Amz-Expires",
			"X-Amz-Security-Token", "X-Amz-Signature", "X-Amz-SignedHeaders",
		}, name)
	}
	if !ok || query.Get("Action") != "GetCallerIdentity" || query.Get("X-Amz-Expires") == "" ||
		!slices.Contains(strings.Split(query.Get("X-Amz-SignedHeaders"), ";"), "x-k8s-aws-id") {
		return sandbox.User{}, false
	}
	r.cloud.Do(func() {
		call.Header.Set("X-K8s-Aws-Id", c.Name)
		if caller, err := r.cloud.Authenticate(call, nil); err == nil {
			user, known = r.identify(c, principalOf(caller))
			session := caller.ARN[strings.LastIndex(caller.ARN, "/")+1:]
			user.Name = cmp.Or(strings.ReplaceAll(user.Name, "{{SessionName}}", session), caller.ARN)
		}
	})
	return user, known
}
