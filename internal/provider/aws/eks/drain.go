package eks

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"slices"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/autoscaling"

	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/kube"
	"github.com/strake-k8s/strake/internal/provider/aws"
)

const joinTimeout = 15 * time.Minute

// nodes works on instances as Kubernetes knows them.
type nodes struct {
	*cloud

	step   *engine.Step
	client *kube.Client
	// evicted are the workloads that have lost pods and have not been waited for.
	evicted *[]kube.Workload
}

func (c *cloud) withNodes(ctx context.Context, step *engine.Step, do func(nodes) error) error {
	client, err := c.kube(ctx)
	if err != nil {
		return fmt.Errorf("nodes are drained through the API, which does not answer: %w. `--until infrastructure` does without a drain", err)
	}
	defer client.Close()
	return do(nodes{c, step, client, new([]kube.Workload)})
}

// joined returns the nodes by the ids of their instances. Their names depend on their user data.
func (n nodes) joined(ctx context.Context) (map[string]kube.Node, error) {
	all, err := n.client.Nodes(ctx)
	byID := map[string]kube.Node{}
	for _, node := range all {
		byID[path.Base(node.ProviderID)] = node
	}
	return byID, err
}

func (n nodes) awaitReady(ctx context.Context, ids []string) error {
	return n.await(ctx, n.step, joinTimeout, func(ctx context.Context) error {
		joined, err := n.joined(ctx)
		if err != nil {
			return err
		}
		for _, id := range ids {
			if node := joined[id]; !node.Ready {
				return notYet("no node is drained until instance %s is a Ready node: %s", id, cmp.Or(node.Problem, "it has not joined"))
			}
		}
		return nil
	})
}

func (n nodes) drainTimeout() time.Duration { return n.Kubernetes.Drain.Timeout.Value() }

func (n nodes) awaitEvicted(ctx context.Context) error {
	workloads := *n.evicted
	*n.evicted = nil
	return n.client.WaitEvictedReady(ctx, n.step, workloads, n.drainTimeout())
}

// drain passes over an instance that never joined.
func (n nodes) drain(ctx context.Context, ids []string) error {
	joined, err := n.joined(ctx)
	if err != nil {
		return err
	}
	var names []string
	for _, id := range ids {
		if node, ok := joined[id]; ok {
			names = append(names, node.Name)
		}
	}
	// It gives up at Ctrl-C, since a budget may hold it until its timeout.
	ctx, cancel := n.step.Waiting(ctx)
	defer cancel()
	evicted, err := n.client.DrainAll(ctx, n.step, names, kube.DrainOptions{Timeout: n.drainTimeout(), Force: n.Kubernetes.Drain.Force})
	*n.evicted = append(*n.evicted, evicted...)
	return err
}

// drainManaged empties a managed group. As EKS deletes one, it waits only a few minutes for any disruption budget.
func (c *cloud) drainManaged(ctx context.Context, step *engine.Step, name string) error {
	have, err := c.ownNodegroup(ctx, name)
	if err != nil {
		return aws.Gone(err)
	}
	ids, err := c.managedInstances(ctx, have)
	if err != nil || len(ids) == 0 {
		return err
	}
	return c.withNodes(ctx, step, func(n nodes) error { return n.drain(ctx, ids) })
}

// thin drains and ends a group's instances until keep are left. Those that are not Ready go first, then the others in
// the order given.
func (n nodes) thin(ctx context.Context, ids []string, keep, atOnce int) error {
	joined, err := n.joined(ctx)
	if err != nil {
		return err
	}
	var unready, ready []string
	for _, id := range ids {
		if joined[id].Ready {
			ready = append(ready, id)
		} else {
			unready = append(unready, id)
		}
	}
	for batch := range slices.Chunk(slices.Concat(unready, ready)[:len(ids)-keep], atOnce) {
		if err := n.retire(ctx, batch, true); err != nil {
			return err
		}
	}
	return nil
}

// retire drains instances and ends them. Unless the group is to shrink, it launches others.
func (n nodes) retire(ctx context.Context, ids []string, shrink bool) error {
	if err := n.drain(ctx, ids); err != nil {
		return err
	}
	for _, id := range ids {
		err := n.until(ctx, n.step, consistencyTimeout, func(ctx context.Context) error {
			_, err := n.scaling.TerminateInstanceInAutoScalingGroup(ctx, &autoscaling.TerminateInstanceInAutoScalingGroupInput{
				InstanceId: &id, ShouldDecrementDesiredCapacity: &shrink,
			})
			if aws.Is(err, "ScalingActivityInProgress") {
				return pending{err}
			}
			return absent(err)
		})
		if err != nil {
			return err
		}
	}
	return nil
}
