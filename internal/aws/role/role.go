// Package role holds a cluster's IAM roles, with their policies and instance profiles.
package role

import (
	"context"
	"encoding/json"
	"net/url"
	"slices"
	"strings"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/iam"
	"github.com/aws/aws-sdk-go-v2/service/iam/types"
	"golang.org/x/sync/errgroup"

	"github.com/strake-k8s/strake/internal/aws"
	"github.com/strake-k8s/strake/internal/engine"
)

// Role describes a role.
type Role struct {
	// Name is unique in the cluster. Set.Name gives the one in IAM.
	Name string
	// Trust returns the trust policy. It is asked when planning and again when acting, and may return "" until the
	// resources in Needs have been made.
	Trust func() string
	Needs []engine.Address
	// Policies are ARNs, or names of AWS's own.
	Policies []string
	// Inline is a policy document, or "".
	Inline string
	// Profile asks for an instance profile of the same name.
	Profile bool
	Tags    map[string]string
}

// TrustService returns the Trust that lets a service, such as ec2.amazonaws.com, assume a role, and do more.
func TrustService(service string, more ...string) func() string {
	document, _ := json.Marshal(map[string]any{"Version": "2012-10-17", "Statement": []map[string]any{{
		"Effect": "Allow", "Principal": map[string]string{"Service": service}, "Action": append([]string{"sts:AssumeRole"}, more...),
	}}})
	return func() string { return string(document) }
}

// Address is that of a role, with its profile.
func Address(name string) engine.Address { return engine.At("role", name) }

// found is a role as IAM has it.
type found struct {
	id, trust string
	tags      aws.Tags
	attached  []string
	// inline holds documents by their names.
	inline map[string]string
}

// Set is one cluster's roles. They share a path, so that one listing finds them. Observe comes first.
type Set struct {
	session *aws.Session
	owner   aws.Owner
	roles   map[string]*found
	// profiles holds the names of the roles in each.
	profiles map[string][]string
}

// New returns the roles of a cluster.
func New(session *aws.Session, owner aws.Owner) *Set { return &Set{session: session, owner: owner} }

// Path returns that of the cluster's roles and profiles.
func (s *Set) Path() string { return "/strake/" + s.session.Region() + "/" + s.owner.Cluster + "/" }

// Name returns a role's name in IAM, where all regions share 64 characters. It begins as the path does, so that a
// policy for role/strake* holds for it whether or not it exists: only then does its ARN have the path.
func (s *Set) Name(name string) string {
	readable := strings.ReplaceAll("strake-"+s.owner.Cluster+"-"+name, "/", "-")
	return readable[:min(len(readable), 55)] + "-" + aws.Hash(8, s.Path(), name)
}

// ARN returns that of a role in an account, whether or not it exists.
func (s *Set) ARN(account, name string) string {
	return "arn:" + aws.Partition(s.session.Region()) + ":iam::" + account + ":role" + s.Path() + s.Name(name)
}

// PolicyARN returns the ARN of a policy that is given by its ARN, or by the name of one of AWS's own.
func PolicyARN(region, policy string) string {
	if strings.HasPrefix(policy, "arn:") {
		return policy
	}
	return "arn:" + aws.Partition(region) + ":iam::aws:policy/" + policy
}

// Tokens returns those that the roles were made with.
func (s *Set) Tokens() []string {
	var tokens []string
	for _, role := range s.roles {
		tokens = append(tokens, role.tags[aws.TagToken])
	}
	return tokens
}

// Tagged reports whether the cluster has any role.
func (s *Set) Tagged() bool { return len(s.roles) > 0 }

// Observe reads the roles and profiles.
func (s *Set) Observe(ctx context.Context) error {
	client := s.session.IAM
	listed, err := aws.All(ctx, iam.NewListRolesPaginator(client, &iam.ListRolesInput{PathPrefix: new(s.Path())}),
		func(page *iam.ListRolesOutput) []types.Role { return page.Roles })
	if err != nil {
		return err
	}
	listed = slices.DeleteFunc(listed, func(role types.Role) bool { return sdk.ToString(role.Path) != s.Path() })
	s.roles, s.profiles = map[string]*found{}, map[string][]string{}
	if len(listed) == 0 {
		return nil
	}
	group, inner := errgroup.WithContext(ctx)
	group.SetLimit(8)
	group.Go(func() error {
		profiles, err := aws.All(inner, iam.NewListInstanceProfilesPaginator(client, &iam.ListInstanceProfilesInput{PathPrefix: new(s.Path())}),
			func(page *iam.ListInstanceProfilesOutput) []types.InstanceProfile { return page.InstanceProfiles })
		for _, profile := range profiles {
			names := []string{}
			for _, role := range profile.Roles {
				names = append(names, *role.RoleName)
			}
			s.profiles[*profile.InstanceProfileName] = names
		}
		return err
	})
	all := make([]found, len(listed))
	for i, role := range listed {
		group.Go(func() error { return aws.Gone(s.read(inner, role.RoleName, &all[i])) })
	}
	err = group.Wait()
	for i, role := range listed {
		if s.owner.Owns(all[i].tags) {
			s.roles[*role.RoleName] = &all[i]
		}
	}
	return err
}

func (s *Set) read(ctx context.Context, name *string, into *found) error {
	client := s.session.IAM
	out, err := client.GetRole(ctx, &iam.GetRoleInput{RoleName: name})
	if err != nil {
		return err
	}
	*into = found{id: sdk.ToString(out.Role.RoleId), trust: unescape(out.Role.AssumeRolePolicyDocument), tags: aws.FromIAM(out.Role.Tags), inline: map[string]string{}}
	attached, err := aws.All(ctx, iam.NewListAttachedRolePoliciesPaginator(client, &iam.ListAttachedRolePoliciesInput{RoleName: name}),
		func(page *iam.ListAttachedRolePoliciesOutput) []types.AttachedPolicy { return page.AttachedPolicies })
	if err != nil {
		return err
	}
	for _, policy := range attached {
		into.attached = append(into.attached, *policy.PolicyArn)
	}
	inline, err := aws.All(ctx, iam.NewListRolePoliciesPaginator(client, &iam.ListRolePoliciesInput{RoleName: name}),
		func(page *iam.ListRolePoliciesOutput) []string { return page.PolicyNames })
	if err != nil {
		return err
	}
	for _, policy := range inline {
		out, err := client.GetRolePolicy(ctx, &iam.GetRolePolicyInput{RoleName: name, PolicyName: &policy})
		if err != nil {
			return err
		}
		into.inline[policy] = unescape(out.PolicyDocument)
	}
	return nil
}

func unescape(document *string) string {
	if text, err := url.PathUnescape(sdk.ToString(document)); err == nil {
		return text
	}
	return *document
}

// Canonical returns a policy document in one spelling, since IAM does not give back the one that it got.
func Canonical(document string) string {
	var value any
	if json.Unmarshal([]byte(document), &value) != nil {
		return document
	}
	text, _ := json.Marshal(simplify(value))
	return string(text)
}

// simplify sorts lists, and writes a list of one as that one.
func simplify(value any) any {
	switch v := value.(type) {
	case map[string]any:
		for key, inner := range v {
			v[key] = simplify(inner)
		}
	case []any:
		if len(v) == 1 {
			return simplify(v[0])
		}
		items := make([]json.RawMessage, len(v))
		for i, inner := range v {
			items[i], _ = json.Marshal(simplify(inner))
		}
		slices.SortFunc(items, slices.Compare)
		return items
	}
	return value
}
