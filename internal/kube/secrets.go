package kube

import (
	"context"
	"fmt"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/tools/pager"

	"github.com/strake-k8s/strake/internal/engine"
)

// RewriteSecrets has the API server store each Secret with the key that it now writes with. An empty patch does that,
// is never in conflict, and writes nothing where the key is the same. No Secret's data comes to this computer.
func (c *Client) RewriteSecrets(ctx context.Context, step *engine.Step) error {
	client, err := metadata.NewForConfigAndClient(c.Config, c.http)
	if err != nil {
		return err
	}
	secrets := client.Resource(corev1.SchemeGroupVersion.WithResource("secrets"))
	var all []types.NamespacedName
	err = c.call(ctx, "list the Secrets", func(ctx context.Context) error {
		all = nil
		pages := pager.New(func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			return secrets.List(ctx, options)
		})
		return pages.EachListItem(ctx, metav1.ListOptions{}, func(object runtime.Object) error {
			secret := object.(*metav1.PartialObjectMetadata)
			all = append(all, types.NamespacedName{Namespace: secret.Namespace, Name: secret.Name})
			return nil
		})
	})
	if err != nil {
		return err
	}
	step.Notef("rewriting %d Secrets", len(all))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(16)
	for _, secret := range all {
		group.Go(func() error {
			return c.call(ctx, fmt.Sprint("rewrite the Secret ", secret), func(ctx context.Context) error {
				_, err := secrets.Namespace(secret.Namespace).Patch(ctx, secret.Name, types.MergePatchType, []byte("{}"), metav1.PatchOptions{})
				return ignoreNotFound(err)
			})
		})
	}
	return group.Wait()
}
