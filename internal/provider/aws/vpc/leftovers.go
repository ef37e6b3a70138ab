package vpc

import (
	"context"
	"fmt"
	"slices"
	"strings"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	elbtypes "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"

	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/provider/aws"
)

// Balancer is a load balancer in the VPC.
type Balancer struct {
	elbtypes.LoadBalancer
	Tags aws.Tags
}

// TargetGroup is a target group in the VPC.
type TargetGroup struct {
	elbtypes.TargetGroup
	Tags aws.Tags
}

// Balancers returns all load balancers in the VPC, whoever made them. Owner.Owns tells the cluster's.
func (n *Network) Balancers() []Balancer { return n.seen.balancers }

// TargetGroups returns all target groups in the VPC, whoever made them.
func (n *Network) TargetGroups() []TargetGroup { return n.seen.targets }

// belongs reports whether Strake made an object for the cluster, or Kubernetes for one of its name.
func (n *Network) belongs(tags aws.Tags) bool {
	return n.owner.Owned(tags) || n.madeByKubernetes(tags) && n.owner.Owned(tags.With(aws.TagCluster, n.owner.Cluster))
}

// left reports whether Kubernetes made an object for a cluster of this name. EKS deletes what it made itself.
func (n *Network) left(tags aws.Tags) bool {
	return n.madeByKubernetes(tags) && tags[aws.TagCluster] == "" && tags["aws:eks:cluster-name"] == ""
}

// ObserveVolumes reads the volumes that Kubernetes made, which may be thousands, its classic load balancers, and the
// targets of all its load balancers. It follows Observe, for Leftovers alone.
func (n *Network) ObserveVolumes(ctx context.Context) (err error) {
	if n.seen.vpc == nil {
		return nil
	}
	if n.seen.volumes, err = n.session.Volumes(ctx, aws.Where("tag:"+aws.KubernetesTag(n.owner.Cluster), "owned")); err != nil {
		return err
	}
	if n.seen.classics, err = n.classicBalancers(ctx, *n.seen.vpc.VpcId); err != nil {
		return err
	}
	return n.observeTargets(ctx)
}

func (n *Network) leftoverReaders(seen *observed) []reader {
	vpc, client := *seen.vpc.VpcId, n.session.ELB
	return []reader{
		func(ctx context.Context) (err error) {
			seen.allGroups, err = n.groups(ctx, aws.Where("vpc-id", vpc))
			return err
		},
		func(ctx context.Context) error {
			all, err := aws.All(ctx, elb.NewDescribeLoadBalancersPaginator(client, &elb.DescribeLoadBalancersInput{}),
				func(page *elb.DescribeLoadBalancersOutput) []elbtypes.LoadBalancer { return page.LoadBalancers })
			if err != nil {
				return err
			}
			all = slices.DeleteFunc(all, func(b elbtypes.LoadBalancer) bool { return sdk.ToString(b.VpcId) != vpc })
			return withTags(ctx, client, all, func(b elbtypes.LoadBalancer) string { return *b.LoadBalancerArn },
				func(b elbtypes.LoadBalancer, tags aws.Tags) {
					n.owner.Claim(aws.Object{Name: "the load balancer " + *b.LoadBalancerName, Tags: tags, Tag: n.session.TagELB(*b.LoadBalancerArn)})
					seen.balancers = append(seen.balancers, Balancer{b, tags})
				})
		},
		func(ctx context.Context) error {
			all, err := aws.All(ctx, elb.NewDescribeTargetGroupsPaginator(client, &elb.DescribeTargetGroupsInput{}),
				func(page *elb.DescribeTargetGroupsOutput) []elbtypes.TargetGroup { return page.TargetGroups })
			if err != nil {
				return err
			}
			all = slices.DeleteFunc(all, func(g elbtypes.TargetGroup) bool { return sdk.ToString(g.VpcId) != vpc })
			return withTags(ctx, client, all, func(g elbtypes.TargetGroup) string { return *g.TargetGroupArn },
				func(g elbtypes.TargetGroup, tags aws.Tags) {
					n.owner.Claim(aws.Object{Name: "the target group " + *g.TargetGroupName, Tags: tags, Tag: n.session.TagELB(*g.TargetGroupArn)})
					seen.targets = append(seen.targets, TargetGroup{g, tags})
				})
		},
	}
}

// withTags yields each object with its tags, which ELB gives for twenty at a time.
func withTags[T any](ctx context.Context, client *elb.Client, objects []T, arn func(T) string, yield func(T, aws.Tags)) error {
	for chunk := range slices.Chunk(objects, 20) {
		input := &elb.DescribeTagsInput{}
		for _, object := range chunk {
			input.ResourceArns = append(input.ResourceArns, arn(object))
		}
		out, err := client.DescribeTags(ctx, input)
		if aws.NotFound(err) {
			// One has gone since it was listed, which fails the call for all.
			err = nil
			for i := 0; err == nil && len(chunk) > 1 && i < len(chunk); i++ {
				err = withTags(ctx, client, chunk[i:i+1], arn, yield)
			}
			out = &elb.DescribeTagsOutput{}
		}
		if err != nil {
			return err
		}
		for _, description := range out.TagDescriptions {
			yield(chunk[slices.Index(input.ResourceArns, *description.ResourceArn)], aws.FromELB(description.Tags))
		}
	}
	return nil
}

// foreignBalancer returns the name of the balancer that an interface's description stands for, if it is someone else's.
func (n *Network) foreignBalancer(description string) (string, bool) {
	path, ok := strings.CutPrefix(description, "ELB ")
	for _, balancer := range n.seen.balancers {
		if ok && strings.HasSuffix(*balancer.LoadBalancerArn, "/"+path) && !n.belongs(balancer.Tags) {
			return *balancer.LoadBalancerName, true
		}
	}
	return "", false
}

// Leftovers deletes, for a destroy, the load balancers, target groups and security groups that the cluster's Kubernetes
// made. That happens after the changes at after, which have to stop its controllers, and before the network goes. kept
// names those that may be another cluster's, and Kubernetes' volumes, which may be retained ones.
func (n *Network) Leftovers(after []engine.Address) (resources []engine.Resource, kept []string) {
	// With nothing of Strake's here, those tags are another cluster's of the same name.
	if !n.Tagged() && len(after) == 0 {
		return nil, nil
	}
	proved := n.proof()
	add := func(kind, name, id string, down engine.Act) {
		if !proved(id) {
			kept = append(kept, fmt.Sprintf("the %s %s, which Kubernetes made for a cluster named %s that may be another one", kind, name, n.owner.Cluster))
			return
		}
		resources = append(resources, engine.Resource{
			Address: engine.At("kubernetes-"+strings.ReplaceAll(kind, " ", "-"), name), Layer: engine.Infrastructure,
			Needs: n.Addresses(), After: slices.Clip(after), Identity: id, Down: down,
			Diff: engine.Diff{Action: engine.Delete, Reason: "Kubernetes made it"},
		})
	}
	for _, balancer := range n.seen.balancers {
		if arn := *balancer.LoadBalancerArn; n.left(balancer.Tags) {
			add("load balancer", *balancer.LoadBalancerName, arn, func(ctx context.Context, _ *engine.Step) error { return n.DeleteBalancer(ctx, arn) })
		}
	}
	for _, balancer := range n.seen.classics {
		if n.left(balancer.tags) {
			add("classic load balancer", balancer.name, balancer.name, func(ctx context.Context, _ *engine.Step) error { return n.deleteClassic(ctx, balancer.name) })
		}
	}
	for i, balancer := range resources {
		// No apply brings it back, and its DNS name is lost for good.
		resources[i].Destructive, after = true, append(slices.Clip(after), balancer.Address)
	}
	for _, group := range n.seen.targets {
		if arn := *group.TargetGroupArn; n.left(group.Tags) {
			add("target group", *group.TargetGroupName, arn, func(ctx context.Context, _ *engine.Step) error { return n.DeleteTargetGroup(ctx, arn) })
		}
	}
	for _, group := range n.seen.allGroups {
		if id := *group.GroupId; n.left(aws.FromEC2(group.Tags)) {
			add("security group", id, id, func(ctx context.Context, step *engine.Step) error { return n.RemoveGroup(ctx, step, id) })
		}
	}
	return resources, append(kept, n.leftVolumes()...)
}

// staysBehind reports whether Kubernetes made a volume, and no instance takes it along.
func (n *Network) staysBehind(volume types.Volume) bool {
	return n.left(aws.FromEC2(volume.Tags)) && (len(volume.Attachments) == 0 || !sdk.ToBool(volume.Attachments[0].DeleteOnTermination))
}

func (n *Network) leftVolumes() (kept []string) {
	for _, volume := range n.seen.volumes {
		tags := aws.FromEC2(volume.Tags)
		if !n.staysBehind(volume) {
			continue
		}
		text := fmt.Sprintf("the volume %s, which Kubernetes made", *volume.VolumeId)
		if claim := tags["kubernetes.io/created-for/pvc/name"]; claim != "" {
			text += " for the claim " + tags["kubernetes.io/created-for/pvc/namespace"] + "/" + claim
		}
		if n.owner.Identity != nil && tags[aws.TagOwner] != "" && tags[aws.TagOwner] != n.owner.Identity.ID {
			text += " in another cluster of this name"
		}
		kept = append(kept, text)
	}
	return kept
}

// DeleteBalancer deletes a load balancer with its listeners. Its interfaces linger, and the network waits for those.
func (n *Network) DeleteBalancer(ctx context.Context, arn string) error {
	return aws.Gone(aws.Failed(n.session.ELB.DeleteLoadBalancer(ctx, &elb.DeleteLoadBalancerInput{LoadBalancerArn: &arn})))
}

// DeleteTargetGroup deletes a target group, once its balancer has let go of it.
func (n *Network) DeleteTargetGroup(ctx context.Context, arn string) error {
	return n.session.Retry(ctx, func(ctx context.Context) error {
		return aws.Gone(aws.Failed(n.session.ELB.DeleteTargetGroup(ctx, &elb.DeleteTargetGroupInput{TargetGroupArn: &arn})))
	}, "ResourceInUse")
}
