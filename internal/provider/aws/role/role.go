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

	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/provider/aws"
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

// profile is an instance profile as IAM has it.
type profile struct {
	tags  aws.Tags
	roles []string
}

// Set is one cluster's roles. They share a path, so that one listing finds them. Observe comes first.
type Set struct {
	session  *aws.Session
	owner    aws.Owner
	roles    map[string]*found
	profiles map[string]profile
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

// Tagged reports whether the cluster has any role or profile.
func (s *Set) Tagged() bool { return len(s.roles)+len(s.profiles) > 0 }

// Observe reads the roles and profiles. Their path holds the region, so a cluster of this name elsewhere is not seen.
func (s *Set) Observe(ctx context.Context) error {
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return s.observeRoles(ctx) })
	group.Go(func() error { return s.observeProfiles(ctx) })
	return group.Wait()
}

// readers is how many roles or profiles are read at a time.
const readers = 8

func (s *Set) observeRoles(ctx context.Context) error {
	listed, err := aws.All(ctx, iam.NewListRolesPaginator(s.session.IAM, &iam.ListRolesInput{PathPrefix: new(s.Path())}),
		func(page *iam.ListRolesOutput) []types.Role { return page.Roles })
	if err != nil {
		return err
	}
	listed = slices.DeleteFunc(listed, func(role types.Role) bool { return sdk.ToString(role.Path) != s.Path() })
	group, inner := errgroup.WithContext(ctx)
	group.SetLimit(readers)
	all := make([]found, len(listed))
	for i, role := range listed {
		group.Go(func() error { return aws.Gone(s.read(inner, role.RoleName, &all[i])) })
	}
	err = group.Wait()
	s.roles = map[string]*found{}
	for i, role := range listed {
		if name := *role.RoleName; s.owner.Claim(aws.Object{Name: "the role " + name, Tags: all[i].tags, Tag: s.tagRole(name)}) {
			s.roles[name] = &all[i]
		}
	}
	return err
}

func (s *Set) observeProfiles(ctx context.Context) error {
	listed, err := aws.All(ctx, iam.NewListInstanceProfilesPaginator(s.session.IAM, &iam.ListInstanceProfilesInput{PathPrefix: new(s.Path())}),
		func(page *iam.ListInstanceProfilesOutput) []types.InstanceProfile { return page.InstanceProfiles })
	if err != nil {
		return err
	}
	listed = slices.DeleteFunc(listed, func(profile types.InstanceProfile) bool { return sdk.ToString(profile.Path) != s.Path() })
	group, inner := errgroup.WithContext(ctx)
	group.SetLimit(readers)
	all := make([]profile, len(listed))
	for i, one := range listed {
		// The listing leaves the tags out.
		group.Go(func() (err error) { all[i], err = s.readProfile(inner, *one.InstanceProfileName); return aws.Gone(err) })
	}
	err = group.Wait()
	s.profiles = map[string]profile{}
	for i, one := range listed {
		name := *one.InstanceProfileName
		if s.owner.Claim(aws.Object{Name: "the instance profile " + name, Tags: all[i].tags, Tag: TagProfile(s.session, name)}) {
			s.profiles[name] = all[i]
		}
	}
	return err
}

func (s *Set) readProfile(ctx context.Context, name string) (profile, error) {
	out, err := s.session.IAM.GetInstanceProfile(ctx, &iam.GetInstanceProfileInput{InstanceProfileName: &name})
	if err != nil {
		return profile{}, err
	}
	have := profile{tags: aws.FromIAM(out.InstanceProfile.Tags)}
	for _, role := range out.InstanceProfile.Roles {
		have.roles = append(have.roles, *role.RoleName)
	}
	return have, nil
}

func (s *Set) tagRole(name string) aws.Tagger {
	return func(ctx context.Context, tags aws.Tags) error {
		return aws.Failed(s.session.IAM.TagRole(ctx, &iam.TagRoleInput{RoleName: &name, Tags: tags.IAM()}))
	}
}

// TagProfile returns the Tagger of an instance profile.
func TagProfile(session *aws.Session, name string) aws.Tagger {
	return func(ctx context.Context, tags aws.Tags) error {
		return aws.Failed(session.IAM.TagInstanceProfile(ctx, &iam.TagInstanceProfileInput{InstanceProfileName: &name, Tags: tags.IAM()}))
	}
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
