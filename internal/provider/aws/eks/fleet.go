package eks

import (
	"context"
	"strings"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"

	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/kube/addon/object"
)

// The tags on what Karpenter makes, beside the cluster's own.
const (
	nodePoolTag  = "karpenter.sh/nodepool"
	nodeClassTag = "karpenter.k8s.aws/ec2nodeclass"
)

// fleetAddress stands for the instances, launch templates and instance profiles that Karpenter has made.
const fleetAddress engine.Address = "karpenter/fleet"

// nodesAddon holds the file's node classes and pools.
const nodesAddon = "karpenter-nodes"

var (
	nodePools   = schema.GroupVersionResource{Group: "karpenter.sh", Version: "v1", Resource: "nodepools"}
	nodeClaims  = schema.GroupVersionResource{Group: "karpenter.sh", Version: "v1", Resource: "nodeclaims"}
	nodeClasses = schema.GroupVersionResource{Group: "karpenter.k8s.aws", Version: "v1", Resource: "ec2nodeclasses"}
)

// leaving is what was read of a Karpenter that the file no longer has.
type leaving struct {
	// active says that its controller has instances or instance profiles.
	active bool
	// foreignObjects are the pools and classes that did not come from the file, and err says why they were not read.
	foreignObjects []string
	err            error
}

// readLeaving detects a Karpenter by its queue, which is deleted after its nodes.
func (c *cloud) readLeaving(ctx context.Context, w *observed, until engine.Layer) error {
	if c.eks.Karpenter != nil || w.queue == nil || w.cluster == nil {
		return nil
	}
	f := fleet{cloud: c, since: sdk.ToTime(w.cluster.CreatedAt), spare: func(string) {}}
	instances, err := f.instances(ctx, "pending", "running")
	if err != nil {
		return err
	}
	profiles, err := f.profiles(ctx)
	if w.leaving.active = len(instances)+len(profiles) > 0; until.Reaches(engine.Addons) {
		w.leaving.foreignObjects, w.leaving.err = c.foreignPools(ctx)
	}
	return err
}

func (c *cloud) foreignPools(ctx context.Context) (names []string, _ error) {
	client, err := c.kube(ctx)
	if err != nil {
		return nil, err
	}
	defer client.Close()
	objects, err := dynamic.NewForConfig(client.Config)
	if err != nil {
		return nil, err
	}
	for _, kind := range []schema.GroupVersionResource{nodePools, nodeClasses} {
		list, err := objects.Resource(kind).List(ctx, metav1.ListOptions{LabelSelector: object.Owner + "!=" + nodesAddon})
		if apierrors.IsNotFound(err) {
			continue
		} else if err != nil {
			return nil, err
		}
		for _, item := range list.Items {
			names = append(names, item.GetKind()+" "+item.GetName())
		}
	}
	return names, nil
}

// checkKarpenterRemoval refuses to take Karpenter's role or controller away before it has drained its nodes and cleared its
// finalizers, since nothing else can.
func (p *planner) checkKarpenterRemoval() {
	const why = "Karpenter has to remove its own nodes and classes before it goes"
	switch seen := p.seen.leaving; {
	case len(seen.foreignObjects) > 0:
		p.refuse("%s, and these did not come from provider.eks.karpenter: delete %s first", why, strings.Join(seen.foreignObjects, ", "))
	case seen.active && !p.Until.Reaches(engine.Addons):
		p.refuse("%s: apply without --until, or put provider.eks.karpenter back for now", why)
	case seen.active && seen.err != nil:
		p.refuse("%s, and the API does not answer: %w. Put provider.eks.karpenter back for now", why, seen.err)
	}
}
