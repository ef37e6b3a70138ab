package aws

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"

	"github.com/strake-k8s/strake/internal/provider"
)

// Owner is the cluster that objects are made for.
type Owner struct {
	Cluster string
	// Common are the file's tags for everything.
	Common map[string]string
	// Identity tells the cluster from others of its name. It is nil where there is no state, as for rendering and
	// doctor, which change nothing: there the name alone counts.
	Identity *provider.Owner
}

// Tagger adds tags to one object.
type Tagger func(context.Context, Tags) error

// Object is something that a listing has shown, in any of AWS's services.
type Object struct {
	// Name is for messages, and differs from that of any other object: "the subnet subnet-1".
	Name string
	Tags Tags
	Tag  Tagger
	// Token is the one that it was made with, where that is not in TagToken.
	Token string
	// Made, Kept and Recorded are as in provider.Object.
	Made           time.Time
	Kept, Recorded bool
}

// Filter selects, in EC2's listings, the objects of all clusters that have this one's name.
func (o Owner) Filter() []types.Filter { return Where("tag:"+TagCluster, o.Cluster) }

// Claim reports whether an object is the cluster's. Observe calls it for each live object that it lists, so that the
// run learns of other clusters of this name and of objects that lack the id. If the answer is yes, object.Tags has the
// id afterwards, as the object itself will before any step runs.
func (o Owner) Claim(object Object) bool {
	if named := o.Names(object.Tags); !named || o.Identity == nil {
		return named
	}
	// The closure keeps only these, since there may be thousands of it.
	id, tag, token := o.Identity.ID, object.Tag, object.Token
	if token == "" {
		token = object.Tags[TagToken]
	}
	owned := o.Identity.Owns(provider.Object{
		Name: object.Name, ClusterID: object.Tags[TagID], Address: object.Tags.Address(), Token: token,
		Made: object.Made, Kept: object.Kept, Recorded: object.Recorded,
		Mark: func(ctx context.Context) error { return Gone(tag(ctx, Tags{TagID: id})) },
	})
	if owned {
		object.Tags[TagID] = id
	}
	return owned
}

// Names reports whether tags carry the cluster's name. They may be another cluster's.
func (o Owner) Names(tags Tags) bool { return tags[TagCluster] == o.Cluster }

// Owns reports whether tags carry the cluster's id, from creation or from Claim.
func (o Owner) Owns(tags Tags) bool {
	return o.Names(tags) && (o.Identity == nil || tags[TagID] == o.Identity.ID)
}

// Owned is Owns for an object that is on its way out, which is not claimed and so may never get the id.
func (o Owner) Owned(tags Tags) bool { return o.Owns(tags) || o.Names(tags) && tags[TagID] == "" }

// Adopt returns an error unless an object, which a create has found under the name that it asked for, is the cluster's.
func (o Owner) Adopt(name string, tags Tags) error {
	if o.Owns(tags) {
		return nil
	}
	return fmt.Errorf("%s exists, and is not this cluster's: delete it, or give the cluster another name", name)
}

// NewTags reads the tags of what a create has just returned, which may show them only after a moment. An object that
// has none after the lag is someone else's.
func (s *Session) NewTags(ctx context.Context, read func(context.Context) (Tags, error)) (tags Tags, err error) {
	began := time.Now()
	err = s.Await(ctx, func(ctx context.Context) (err error) {
		if tags, err = read(ctx); err == nil && len(tags) == 0 && time.Since(began) < s.Lag {
			return errors.New("its tags are not listed")
		}
		return err
	})
	return tags, err
}

// TagEC2 returns the Tagger of objects of EC2's.
func (s *Session) TagEC2(ids ...string) Tagger {
	return func(ctx context.Context, tags Tags) error {
		return Failed(s.EC2.CreateTags(ctx, &ec2.CreateTagsInput{Resources: ids, Tags: tags.EC2()}))
	}
}

// TagELB returns the Tagger of a load balancer or a target group.
func (s *Session) TagELB(arn string) Tagger {
	return func(ctx context.Context, tags Tags) error {
		return Failed(s.ELB.AddTags(ctx, &elb.AddTagsInput{ResourceArns: []string{arn}, Tags: tags.ELB()}))
	}
}

// EC2Object describes an object of EC2's for Claim. kind is its name in messages, such as "subnet".
func (s *Session) EC2Object(kind, id string, tags Tags) Object {
	return Object{Name: "the " + kind + " " + id, Tags: tags, Tag: s.TagEC2(id)}
}
