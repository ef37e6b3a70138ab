package eks

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/eks/types"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"

	"github.com/strake-k8s/strake/internal/engine"
)

// releaseTimeout is how long the cluster's controllers get to remove each kind of thing that they made.
const releaseTimeout = 10 * time.Minute

// teardown adds what only a destroy does, around the deletions that are planned.
func (p *planner) teardown() {
	cluster := p.seen.cluster
	if len(p.seen.foreignGroups) > 0 {
		p.refuse("the cluster has node groups that Strake did not make, and EKS deletes no cluster that has any: delete %s first", strings.Join(p.seen.foreignGroups, ", "))
	}
	if p.seen.foreign != nil {
		// What Kubernetes has made under this name is the other cluster's.
		p.result.Kept = []string{fmt.Sprintf("the EKS cluster %s, which is another of that name", p.Name)}
		return
	}
	stopped := p.addresses("cluster", "pool", "fargate-profile", fleetAddress.Kind())
	leftovers, kept := p.net.Leftovers(stopped)
	p.add(leftovers...)
	p.result.Kept = kept
	for _, g := range p.seen.namedGroups {
		if id := *g.GroupId; slices.Contains(p.seen.eksGroups, id) {
			// EKS leaves its group behind where an interface that the CNI has leaked holds it.
			p.remove(engine.Resource{
				Address: engine.At("eks-security-group", id), Needs: p.net.Addresses(), After: stopped,
				Down: func(ctx context.Context, step *engine.Step) error { return p.net.RemoveGroup(ctx, step, id) },
			})
		} else {
			p.result.Kept = append(p.result.Kept, fmt.Sprintf("the security group %s, which EKS made and nothing shows to be this cluster's", id))
		}
	}
	if cluster == nil {
		return
	}
	if len(logsOf(cluster)) > 0 {
		p.result.Kept = append(p.result.Kept, fmt.Sprintf("the log group /aws/eks/%s/cluster, which EKS made", p.Name))
	}
	if cluster.Status != types.ClusterStatusActive && cluster.Status != types.ClusterStatusUpdating {
		return
	}
	withKarpenter := slices.Contains(p.addresses(), fleetAddress)
	p.add(engine.Resource{
		Address: engine.At("workloads", p.Name), Layer: engine.Kubernetes, Needs: p.addresses(),
		Diff: engine.Diff{Action: engine.Delete, Reason: "the cluster's controllers remove their load balancers and nodes first"},
		Down: func(ctx context.Context, step *engine.Step) error {
			// The sweeps that follow do the same by tags, so an unreachable API must not fail the destroy.
			if err := p.release(ctx, step, withKarpenter); errors.Is(err, engine.ErrInterrupted) {
				return err
			} else if err != nil {
				step.Notef("going on without the cluster's API: %v", err)
			}
			return ctx.Err()
		},
	})
}

// release has the cluster's controllers remove what they made in AWS, while they still run.
func (c *cloud) release(ctx context.Context, step *engine.Step, withKarpenter bool) error {
	client, err := c.kube(ctx)
	if err != nil {
		return err
	}
	defer client.Close()
	objects, err := dynamic.NewForConfig(client.Config)
	if err != nil {
		return err
	}
	kinds := []schema.GroupVersionResource{
		// Budgets would hold up the draining of nodes whose pods have nowhere to go.
		{Group: "policy", Version: "v1", Resource: "poddisruptionbudgets"},
		{Group: "networking.k8s.io", Version: "v1", Resource: "ingresses"},
		{Version: "v1", Resource: "services"},
	}
	if withKarpenter {
		kinds = append(kinds, nodePools, nodeClaims, nodeClasses)
	}
	var errs []error
	for _, kind := range kinds {
		errs = append(errs, c.await(ctx, step, releaseTimeout, func(ctx context.Context) error { return deleteAll(ctx, objects, kind) }))
	}
	return errors.Join(errs...)
}

// deleteAll deletes the objects of a kind, and of Services those with a load balancer. It is pending until they are gone.
func deleteAll(ctx context.Context, objects dynamic.Interface, kind schema.GroupVersionResource) error {
	list, err := objects.Resource(kind).List(ctx, metav1.ListOptions{})
	if apierrors.IsNotFound(err) {
		return nil
	} else if err != nil {
		return err
	}
	var left []string
	for _, item := range list.Items {
		if exposure, _, _ := unstructured.NestedString(item.Object, "spec", "type"); kind.Resource == "services" && exposure != "LoadBalancer" {
			continue
		}
		if left = append(left, item.GetName()); item.GetDeletionTimestamp() != nil {
			continue
		}
		if err := objects.Resource(kind).Namespace(item.GetNamespace()).Delete(ctx, item.GetName(), metav1.DeleteOptions{}); err != nil && !apierrors.IsNotFound(err) {
			return err
		}
	}
	if len(left) > 0 {
		return notYet("%d %s have yet to go, such as %s", len(left), kind.Resource, left[0])
	}
	return nil
}
