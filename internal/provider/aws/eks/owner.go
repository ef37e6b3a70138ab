package eks

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/aws/aws-sdk-go-v2/service/eks"
	"github.com/aws/aws-sdk-go-v2/service/eks/types"

	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/provider/aws"
)

var errNotOurs = errors.New("it exists without Strake's tags for this cluster, and Strake leaves it alone: choose another name")

func (f file) owner() aws.Owner {
	return aws.Owner{Cluster: f.Name, Common: f.Defaults.Tags, Identity: f.identity}
}

func (f file) tags(address engine.Address, extra ...map[string]string) aws.Tags {
	return f.owner().Tags(address, extra...)
}

func (f file) owns(tags aws.Tags) bool { return f.owner().Owns(tags) }

// mustOwn stops a step that has found an object by its name, unless the object carries the cluster's id. One from
// before clusters had ids, which a destroy does not mark, is known by the token that the plan saw on it.
func (c *cloud) mustOwn(name string, tags aws.Tags) error {
	if token := tags[aws.TagToken]; c.owns(tags) || c.owner().Owned(tags) && token != "" && slices.Contains(c.seen.tokens, token) {
		return nil
	}
	return fmt.Errorf("%s: %w", name, errNotOurs)
}

// idTag is the only tag put on what AWS makes for the cluster. With Strake's other tags, it would be taken for Strake's own.
func (f file) idTag() aws.Tags {
	if f.identity == nil {
		return nil
	}
	return aws.Tags{aws.TagID: f.identity.ID}
}

// own reports whether a listed object is the cluster's, and if so notes its token.
func (c *cloud) own(w *observed, object aws.Object) bool {
	if !c.owner().Claim(object) {
		return false
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.tokens = append(w.tokens, object.Tags[aws.TagToken])
	return true
}

// eksObject describes one of EKS's objects for own.
func (c *cloud) eksObject(name string, arn *string, tags aws.Tags) aws.Object {
	return aws.Object{Name: name, Tags: tags, Tag: c.tagEKS(arn)}
}

func (c *cloud) tagEKS(arn *string) aws.Tagger {
	return func(ctx context.Context, tags aws.Tags) error {
		return aws.Failed(c.api.TagResource(ctx, &eks.TagResourceInput{ResourceArn: arn, Tags: tags}))
	}
}

// carries reports whether another EKS cluster of this name uses this one's VPC or role. If not, a destroy can ignore it,
// which is needed after two first applies ran at the same time.
func (c *cloud) carries(other *types.Cluster) bool {
	network := cmp.Or(other.ResourcesVpcConfig, &types.VpcConfigResponse{})
	return c.eks.VPC == nil && c.vpcID() != "" && sdk.ToString(network.VpcId) == c.vpcID() ||
		other.Tags[aws.TagID] == "" && sdk.ToString(other.RoleArn) == c.roleARN(clusterRole)
}

// hasOwnGroup reports whether any of the security groups is one that only this cluster's nodes get.
func (c *cloud) hasOwnGroup(w *observed, ids []string) bool {
	return slices.ContainsFunc(ids, func(id string) bool { return id == c.net.GroupID(nodeGroup) || slices.Contains(w.eksGroups, id) })
}

// ownsInstance is for an instance that Kubernetes' tags tie to the cluster's name. Those say nothing of which cluster of
// that name it is, so one without an id has to stand in a VPC or a security group that is this cluster's alone.
func (c *cloud) ownsInstance(w *observed, instance ec2types.Instance) bool {
	if id := aws.FromEC2(instance.Tags)[aws.TagID]; id != "" {
		return id == c.idTag()[aws.TagID]
	}
	return c.eks.VPC == nil && c.vpcID() != "" && sdk.ToString(instance.VpcId) == c.vpcID() || c.hasOwnGroup(w, groupsOf(instance))
}

func groupsOf(instance ec2types.Instance) []string {
	var ids []string
	for _, g := range instance.SecurityGroups {
		ids = append(ids, sdk.ToString(g.GroupId))
	}
	return ids
}
