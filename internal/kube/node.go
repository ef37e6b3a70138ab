package kube

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/strake-k8s/strake/internal/wait"
)

// cordonMark is written together with Strake's own cordon, so that a later run can tell it from a person's.
const cordonMark = prefix + "cordoned"

var pressures = []corev1.NodeConditionType{corev1.NodeMemoryPressure, corev1.NodeDiskPressure, corev1.NodePIDPressure}

// Node is what Strake reads of a Node object.
type Node struct {
	Name, UID string
	// ProviderID names its machine in a cloud.
	ProviderID string
	// MachineID is /etc/machine-id, as the kubelet that last reported read it.
	MachineID string
	Ready     bool
	// Problem says why the node is not Ready.
	Problem string
	// Pressure lists the conditions under which its kubelet evicts pods, such as DiskPressure.
	Pressure                        string
	Unschedulable, CordonedByStrake bool
	// KubeletVersion has no leading v.
	KubeletVersion      string
	InternalIP          netip.Addr
	PodCIDR             string
	Labels, Annotations map[string]string
	Taints              []corev1.Taint
}

func describe(object *corev1.Node) Node {
	n := Node{
		Name:             object.Name,
		UID:              string(object.UID),
		ProviderID:       object.Spec.ProviderID,
		MachineID:        object.Status.NodeInfo.MachineID,
		Problem:          "its kubelet has not reported",
		Unschedulable:    object.Spec.Unschedulable,
		CordonedByStrake: object.Spec.Unschedulable && metav1.HasAnnotation(object.ObjectMeta, cordonMark),
		KubeletVersion:   strings.TrimPrefix(object.Status.NodeInfo.KubeletVersion, "v"),
		PodCIDR:          object.Spec.PodCIDR,
		Labels:           object.Labels,
		Annotations:      object.Annotations,
		Taints:           object.Spec.Taints,
	}
	var pressure []string
	for _, condition := range object.Status.Conditions {
		if slices.Contains(pressures, condition.Type) && condition.Status == corev1.ConditionTrue {
			pressure = append(pressure, string(condition.Type))
		}
		if condition.Type != corev1.NodeReady {
			continue
		}
		n.Ready, n.Problem = condition.Status == corev1.ConditionTrue, ""
		if !n.Ready {
			n.Problem = explain(condition.Reason, condition.Message)
		}
	}
	n.Pressure = strings.Join(pressure, ", ")
	for _, address := range object.Status.Addresses {
		if ip, err := netip.ParseAddr(address.Address); err == nil && address.Type == corev1.NodeInternalIP {
			n.InternalIP = ip
			break
		}
	}
	return n
}

// Nodes returns all nodes by name.
func (c *Client) Nodes(ctx context.Context) (map[string]Node, error) {
	var nodes map[string]Node
	err := c.call(ctx, "list nodes", func(ctx context.Context) error {
		nodes = map[string]Node{}
		for options := (metav1.ListOptions{Limit: pageSize}); ; {
			page, err := c.CoreV1().Nodes().List(ctx, options)
			if err != nil {
				return err
			}
			for i := range page.Items {
				nodes[page.Items[i].Name] = describe(&page.Items[i])
			}
			if options.Continue = page.Continue; page.Continue == "" {
				return nil
			}
		}
	})
	if err != nil {
		return nil, err
	}
	return nodes, nil
}

// Node returns the node of that name, if there is one.
func (c *Client) Node(ctx context.Context, name string) (node Node, found bool, err error) {
	err = c.call(ctx, "read node "+name, func(ctx context.Context) error {
		object, err := c.CoreV1().Nodes().Get(ctx, name, metav1.GetOptions{})
		if found = err == nil; found {
			node = describe(object)
		}
		return ignoreNotFound(err)
	})
	return node, found, err
}

// WaitReady waits until a node is Ready and, unless version is empty, its kubelet reports that version.
func (c *Client) WaitReady(ctx context.Context, name, version string, timeout time.Duration) error {
	return c.untilWritten(ctx, nil, "wait for node "+name, timeout, wait.Interval, func(ctx context.Context) error {
		object, err := c.CoreV1().Nodes().Get(ctx, name, metav1.GetOptions{})
		if apierrors.IsNotFound(err) {
			return errors.New("its kubelet has not registered it")
		} else if err != nil {
			return err
		}
		n := describe(object)
		if !n.Ready {
			return fmt.Errorf("it is not Ready: %s", n.Problem)
		}
		if version != "" && release(n.KubeletVersion) != release(version) {
			return fmt.Errorf("its kubelet reports %s, not %s", n.KubeletVersion, version)
		}
		return nil
	})
}

// release drops what a distribution's build adds to a version.
func release(version string) string {
	if i := strings.IndexAny(version, "-+"); i >= 0 {
		version = version[:i]
	}
	return strings.TrimPrefix(version, "v")
}

// WaitAlive waits for a fresh heartbeat, which proves that a restarted kubelet is back although Ready never changed.
// A heartbeat is fresh if it comes during the call, which takes up to 10 s, or is later than since. Heartbeats carry
// the node's time, so since is zero or is read from the node's own clock once the old kubelet has gone.
func (c *Client) WaitAlive(ctx context.Context, name string, since time.Time, timeout time.Duration) error {
	var first *time.Time
	return c.untilWritten(ctx, nil, "wait for the kubelet of "+name, timeout, wait.Interval, func(ctx context.Context) error {
		lease, err := c.CoordinationV1().Leases(corev1.NamespaceNodeLease).Get(ctx, name, metav1.GetOptions{})
		if ignoreNotFound(err) != nil {
			return err
		}
		var renewed time.Time
		if err == nil && lease.Spec.RenewTime != nil {
			renewed = lease.Spec.RenewTime.Time
		}
		if first == nil {
			first = &renewed
		}
		switch {
		case renewed.IsZero():
			return errors.New("it has sent no heartbeat")
		case !renewed.Equal(*first), !since.IsZero() && renewed.After(since):
			return nil
		}
		return fmt.Errorf("its last heartbeat was at %s", renewed.UTC().Format(time.RFC3339))
	})
}

// DeleteNode deletes the Node object that was read, and no other that has taken its name since.
func (c *Client) DeleteNode(ctx context.Context, node Node) error {
	return c.call(ctx, "delete node "+node.Name, func(ctx context.Context) error {
		err := c.CoreV1().Nodes().Delete(ctx, node.Name, metav1.DeleteOptions{Preconditions: metav1.NewUIDPreconditions(node.UID)})
		if apierrors.IsConflict(err) {
			return wait.Final(errors.New("it has been registered anew since it was read"))
		}
		return ignoreNotFound(err)
	})
}

// Cordon keeps new pods off a node, and marks that as Strake's doing.
func (c *Client) Cordon(ctx context.Context, name string) error {
	return c.call(ctx, "cordon "+name, func(ctx context.Context) error {
		return ignoreNotFound(c.editNode(ctx, name, func(n *corev1.Node) {
			if !n.Spec.Unschedulable {
				n.Spec.Unschedulable = true
				metav1.SetMetaDataAnnotation(&n.ObjectMeta, cordonMark, "true")
			}
		}))
	})
}

// Uncordon lifts Strake's own cordon. Anyone else's stays.
func (c *Client) Uncordon(ctx context.Context, name string) error {
	return c.call(ctx, "uncordon "+name, func(ctx context.Context) error {
		return ignoreNotFound(c.editNode(ctx, name, func(n *corev1.Node) {
			if metav1.HasAnnotation(n.ObjectMeta, cordonMark) {
				n.Spec.Unschedulable = false
				delete(n.Annotations, cordonMark)
			}
		}))
	})
}

// editNode fails with a conflict if someone else wrote in between.
func (c *Client) editNode(ctx context.Context, name string, edit func(*corev1.Node)) error {
	before, err := c.CoreV1().Nodes().Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return err
	}
	after := before.DeepCopy()
	edit(after)
	if !equality.Semantic.DeepEqual(before, after) {
		_, err = c.CoreV1().Nodes().Update(ctx, after, metav1.UpdateOptions{})
	}
	return err
}
