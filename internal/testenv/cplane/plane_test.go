package cplane

import (
	"context"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
)

func TestPlaneAuthorizesAndRunsControllers(t *testing.T) {
	p := Start(t, WithControllers())
	outsider := kubernetes.NewForConfigOrDie(p.ConfigFor(t, "outsider"))
	if _, err := outsider.CoreV1().Nodes().List(t.Context(), metav1.ListOptions{}); !apierrors.IsForbidden(err) {
		t.Errorf("a user with no role listed nodes: %v", err)
	}
	p.APIServer.Await(t, func(ctx context.Context) error {
		_, err := p.Client.CoreV1().ServiceAccounts("default").Get(ctx, "default", metav1.GetOptions{})
		return err
	})
}
