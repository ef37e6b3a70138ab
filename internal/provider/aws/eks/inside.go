package eks

import (
	"cmp"
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	k8stypes "k8s.io/apimachinery/pkg/types"

	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/kube"
	"github.com/strake-k8s/strake/internal/state"
)

// The objects in the cluster that Strake shares with others, and so edits in place.
const (
	awsAuthAddress    engine.Address = "aws-auth/kube-system"
	privilegedAddress engine.Address = "patch/aws-node"
	// retiredAddress stands for the rows of nodes that go, which need them until they have been drained.
	retiredAddress engine.Address = "aws-auth/retired-nodes"
)

// edited has a row, by address, while an object holds an edit of Strake's. Without one, and with none asked for, a plan
// needs no way to the API.
const edited state.Table[bool] = "eks-edited"

// inside is what was read through the cluster's API.
type inside struct {
	// err says why it was not read.
	err        error
	auth       *corev1.ConfigMap
	privileged bool
}

// edits returns whether the file asks for each edit that is asked for or may be there.
func (c *cloud) edits() map[engine.Address]bool {
	all := map[engine.Address]bool{}
	for address, wanted := range map[engine.Address]bool{
		awsAuthAddress: len(c.authRows()) > 0, privilegedAddress: c.eks.VPCCNI.Privileged,
	} {
		if made, _ := edited.Get(c.store, string(address)); made || wanted {
			all[address] = wanted
		}
	}
	return all
}

func (c *cloud) readInside(ctx context.Context, w *observed) {
	if w.cluster == nil || len(c.edits()) == 0 {
		return
	}
	client, err := c.kube(ctx)
	if w.inside.err = err; err != nil {
		return
	}
	defer client.Close()
	if w.inside.auth, w.inside.err = readAuth(ctx, client); w.inside.err != nil {
		return
	}
	cni, err := client.AppsV1().DaemonSets(metav1.NamespaceSystem).Get(ctx, "aws-node", metav1.GetOptions{})
	if !apierrors.IsNotFound(err) {
		w.inside.err = err
	}
	w.inside.privileged = err == nil && slices.ContainsFunc(cni.Spec.Template.Spec.Containers, func(k corev1.Container) bool {
		return k.Name == "aws-node" && k.SecurityContext != nil && k.SecurityContext.Privileged != nil && *k.SecurityContext.Privileged
	})
}

func (p *planner) insideCluster() {
	if !p.Until.Reaches(engine.Kubernetes) {
		return
	}
	edits, seen := p.edits(), p.seen.inside
	if _, ok := edits[awsAuthAddress]; ok {
		p.awsAuth(cmp.Or(seen.auth, &corev1.ConfigMap{}))
	}
	if wanted, ok := edits[privilegedAddress]; ok {
		// An update of the add-on may undo the patch, which the next plan then shows.
		p.edit(privilegedAddress, engine.Differ("privileged", seen.privileged, wanted), p.patchCNI, []engine.Address{addonAddress(vpcCNI)})
	}
}

// editor changes an object, and reports whether anything of Strake's is left in it.
type editor func(context.Context, *kube.Client) (left bool, err error)

func (p *planner) edit(address engine.Address, fields []engine.Field, write editor, needs []engine.Address) {
	r := engine.Resource{Address: address, Layer: engine.Kubernetes, Needs: needs, Diff: updating(fields), Up: p.editing(address, write)}
	if err := p.seen.inside.err; err != nil {
		r.Diff = engine.Diff{Action: engine.Update, Reason: "it could not be read: " + err.Error()}
	}
	p.add(r)
}

func (c *cloud) editing(address engine.Address, write editor) engine.Act {
	return func(ctx context.Context, step *engine.Step) error {
		client, err := c.awaitKube(ctx, step)
		if err != nil {
			return err
		}
		defer client.Close()
		if err := edited.Put(c.store, string(address), true); err != nil {
			return err
		}
		if left, err := write(ctx, client); err != nil || left {
			return err
		}
		return edited.Delete(c.store, string(address))
	}
}

func (c *cloud) patchCNI(ctx context.Context, client *kube.Client) (bool, error) {
	value := "null"
	if c.eks.VPCCNI.Privileged {
		value = "true"
	}
	patch := `{"spec":{"template":{"spec":{"containers":[{"name":"aws-node","securityContext":{"privileged":` + value + `}}]}}}}`
	_, err := client.AppsV1().DaemonSets(metav1.NamespaceSystem).Patch(ctx, "aws-node", k8stypes.StrategicMergePatchType, []byte(patch), metav1.PatchOptions{})
	return c.eks.VPCCNI.Privileged, err
}
