package ec2

import (
	"cmp"
	"context"
	"slices"

	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/provider/aws"
)

// claim asks whether an instance, volume or interface is the cluster's. ids are those that get the cluster's id with it.
func (c *cloud) claim(seen *observed, object aws.Object, ids ...string) bool {
	token := cmp.Or(object.Tags[tagLaunch], object.Tags[aws.TagToken])
	object.Token, object.Recorded = cmp.Or(object.Tags[aws.TagToken], token), seen.unlisted[token]
	// One call gives the id to all the objects that wait for it, since a large cluster has thousands.
	object.Tag = func(ctx context.Context, _ aws.Tags) error {
		for _, id := range ids {
			if _, err := c.marking.join(ctx, id); aws.Gone(err) != nil {
				return err
			}
		}
		return nil
	}
	lacksID := object.Tags[aws.TagID] == ""
	if !c.owner.Claim(object) {
		return false
	}
	if object.Recorded && lacksID {
		seen.evidence[token] = true
	}
	return true
}

func (c *cloud) mark(ctx context.Context, ids []string) error {
	return c.session.TagEC2(ids...)(ctx, aws.Tags{aws.TagID: c.owner.Identity.ID})
}

func (c *cloud) claimMachine(seen *observed, m *machine) bool {
	// The instance comes last, since it is by its tags that a later run knows what is still to be marked.
	ids := []string{m.id()}
	if nic := m.primary().NetworkInterfaceId; nic != nil {
		ids = []string{*nic, m.id()}
	}
	return c.claim(seen, aws.Object{Name: "the instance " + m.id() + " of " + m.node, Tags: m.tags}, ids...)
}

func (c *cloud) claimVolume(seen *observed, v *volume) bool {
	name := "the volume " + v.id()
	if v.node != "" {
		name += " of " + v.node
	}
	// A destroy gives the id only to kept volumes, and one that the file has begun to keep needs it too.
	kept := v.marked() || v.tags[aws.TagID] == "" && v.disk != "" &&
		slices.ContainsFunc(c.file.Nodes, func(n config.Node) bool { return n.Name == v.node && is(n.Disks[v.disk].Keep) })
	return c.claim(seen, aws.Object{Name: name, Tags: v.tags, Kept: kept}, v.id())
}

func (c *cloud) claimInterface(seen *observed, nic types.NetworkInterface) bool {
	id := *nic.NetworkInterfaceId
	return c.claim(seen, aws.Object{Name: "the interface " + id, Tags: aws.FromEC2(nic.TagSet)}, id)
}
