package aws

import (
	"context"
	"crypto/sha256"
	"encoding/base32"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
	elbtypes "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"
	iamtypes "github.com/aws/aws-sdk-go-v2/service/iam/types"

	"github.com/strake-k8s/strake/internal/engine"
)

// The tags that everything is created with. A file cannot set any that begins with TagPrefix.
const (
	TagPrefix  = "strake:"
	TagCluster = TagPrefix + "cluster"
	// TagID tells a cluster's objects from those of another with the same name.
	TagID      = TagPrefix + "id"
	TagAddress = TagPrefix + "address"
	TagToken   = TagPrefix + "token"
	// TagOwner is the cluster's id on a volume that the EBS driver made. Such a volume has no TagCluster, so no listing
	// takes it for one of Strake's own.
	TagOwner = TagPrefix + "owner"
	// tagKeys holds a short hash of each key that came from the file, so that one which leaves the file can be told
	// from one that someone else added.
	tagKeys = TagPrefix + "keys"
)

// KubernetesTag is the key by which Kubernetes' controllers know the objects of a cluster.
func KubernetesTag(cluster string) string { return "kubernetes.io/cluster/" + cluster }

// Tags are an object's tags.
type Tags map[string]string

// Tags returns those that the object at an address is to have. Later ones of extra win.
func (o Owner) Tags(address engine.Address, extra ...map[string]string) Tags {
	tags := Tags{}
	maps.Copy(tags, o.Common)
	for _, more := range extra {
		maps.Copy(tags, more)
	}
	var hashes []string
	for _, key := range slices.Sorted(maps.Keys(tags)) {
		if !strings.HasPrefix(key, TagPrefix) {
			hashes = append(hashes, Hash(5, key))
		}
	}
	tags[TagCluster], tags[TagAddress] = o.Cluster, string(address)
	if o.Identity != nil {
		tags[TagID] = o.Identity.ID
	}
	if len(hashes) > 0 {
		tags[tagKeys] = strings.Join(hashes, "")
	}
	return tags
}

// Hash returns n lower-case letters and digits that stand for the parts.
func Hash(n int, parts ...string) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q", parts))
	return strings.ToLower(base32.StdEncoding.EncodeToString(sum[:])[:n])
}

// FromEC2 reads EC2's form of tags.
func FromEC2(list []types.Tag) Tags {
	tags := make(Tags, len(list))
	for _, tag := range list {
		tags[sdk.ToString(tag.Key)] = sdk.ToString(tag.Value)
	}
	return tags
}

// FromIAM reads IAM's form of tags.
func FromIAM(list []iamtypes.Tag) Tags {
	tags := Tags{}
	for _, tag := range list {
		tags[sdk.ToString(tag.Key)] = sdk.ToString(tag.Value)
	}
	return tags
}

// FromELB reads ELB's form of tags.
func FromELB(list []elbtypes.Tag) Tags {
	tags := Tags{}
	for _, tag := range list {
		tags[sdk.ToString(tag.Key)] = sdk.ToString(tag.Value)
	}
	return tags
}

// Address returns the one that the object was made for.
func (t Tags) Address() engine.Address { return engine.Address(t[TagAddress]) }

// With returns a copy that has one more tag.
func (t Tags) With(key, value string) Tags {
	more := Tags{}
	maps.Copy(more, t)
	more[key] = value
	return more
}

// WithToken returns a copy with the token of the step that makes the object.
func (t Tags) WithToken(step *engine.Step) Tags { return t.With(TagToken, step.Token) }

// List returns tags in the form of one of the SDK's services, sorted by key.
func List[T any](tags Tags, form func(key, value *string) T) []T {
	var list []T
	for _, key := range slices.Sorted(maps.Keys(tags)) {
		list = append(list, form(&key, new(tags[key])))
	}
	return list
}

// EC2 returns EC2's form of the tags.
func (t Tags) EC2() []types.Tag {
	return List(t, func(key, value *string) types.Tag { return types.Tag{Key: key, Value: value} })
}

// IAM returns the tags in IAM's form.
func (t Tags) IAM() []iamtypes.Tag {
	return List(t, func(key, value *string) iamtypes.Tag { return iamtypes.Tag{Key: key, Value: value} })
}

// ELB returns the tags in ELB's form.
func (t Tags) ELB() []elbtypes.Tag {
	return List(t, func(key, value *string) elbtypes.Tag { return elbtypes.Tag{Key: key, Value: value} })
}

// On returns the tags as EC2's creates take them.
func (t Tags) On(kind types.ResourceType) []types.TagSpecification {
	return []types.TagSpecification{{ResourceType: kind, Tags: t.EC2()}}
}

// TagChange is what makes an object's tags as wanted.
type TagChange struct {
	Set    Tags
	Remove []string
	// Fields leaves out Strake's own tags, unless nothing else changes.
	Fields []engine.Field
}

// Empty reports whether there is nothing to do.
func (c TagChange) Empty() bool { return len(c.Set)+len(c.Remove) == 0 }

// Drift compares tags with those from Owner.Tags. It ignores those that someone else added. It also ignores the id, which an
// object gets at creation or through Claim, and which no plan shows.
func (t Tags) Drift(want Tags) TagChange {
	change := TagChange{Set: Tags{}}
	var own []engine.Field
	note := func(key string) {
		if field := (engine.Field{Path: "tags." + key, From: t[key], To: want[key]}); strings.HasPrefix(key, TagPrefix) {
			own = append(own, field)
		} else {
			change.Fields = append(change.Fields, field)
		}
	}
	for _, key := range slices.Sorted(maps.Keys(want)) {
		if value, has := t[key]; key != TagID && (!has || value != want[key]) {
			change.Set[key] = want[key]
			note(key)
		}
	}
	for _, key := range slices.Sorted(maps.Keys(t)) {
		if _, wanted := want[key]; !wanted && (key == tagKeys || t.fromFile(key)) {
			change.Remove = append(change.Remove, key)
			note(key)
		}
	}
	if change.Fields == nil {
		change.Fields = own
	}
	return change
}

func (t Tags) fromFile(key string) bool {
	hash := Hash(5, key)
	for rest := t[tagKeys]; len(rest) >= len(hash); rest = rest[len(hash):] {
		if strings.HasPrefix(rest, hash) {
			return true
		}
	}
	return false
}

// Make carries the change out. It removes first, while the object still says what to remove.
func (c TagChange) Make(remove func(keys []string) error, put func(Tags) error) (err error) {
	if len(c.Remove) > 0 {
		err = remove(c.Remove)
	}
	if len(c.Set) > 0 && err == nil {
		err = put(c.Set)
	}
	return err
}

// Retag makes a change to the tags of EC2's objects.
func (s *Session) Retag(ctx context.Context, change TagChange, ids ...string) error {
	return s.Retry(ctx, func(ctx context.Context) error {
		return change.Make(func(keys []string) error {
			input := &ec2.DeleteTagsInput{Resources: ids}
			for _, key := range keys {
				input.Tags = append(input.Tags, types.Tag{Key: &key})
			}
			return Failed(s.EC2.DeleteTags(ctx, input))
		}, func(tags Tags) error { return s.TagEC2(ids...)(ctx, tags) })
	})
}

var tagShape = regexp.MustCompile(`^[\pL\pZ\pN_.:/=+@-]*$`)

// CheckTag says what is wrong with a tag of the file, or returns "".
func CheckTag(key, value string) string {
	switch lower := strings.ToLower(key); {
	case strings.HasPrefix(lower, "aws:"):
		return "tags that begin with aws: are AWS's own"
	case strings.HasPrefix(lower, TagPrefix):
		return "tags that begin with " + TagPrefix + " are Strake's own"
	case utf8.RuneCountInString(key) > 128:
		return "a tag's key has at most 128 characters"
	case utf8.RuneCountInString(value) > 256:
		return "a tag's value has at most 256 characters"
	// EC2 would take any, but the same tags go on roles and load balancers.
	case !tagShape.MatchString(key + value):
		return "a tag has only letters, digits, spaces and _.:/=+-@"
	}
	return ""
}
