package kube

import (
	"context"
	"slices"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	rbacapply "k8s.io/client-go/applyconfigurations/rbac/v1"
)

// From 1.33.12, 1.35.5, 1.36.1 and 1.37, kubeadm puts a new API server's certificate for kubelets in no group. Its rights
// come from this binding, which `kubeadm join` does not make.
const (
	kubeletBinding = "kubeadm:apiserver-kubelet-client"
	kubeletRole    = "system:kubelet-api-admin"
	kubeletClient  = "kube-apiserver-kubelet-client"
)

// EnsureKubeletBinding lets the API servers read logs and run commands through kubelets.
func (c *Client) EnsureKubeletBinding(ctx context.Context) error {
	if has, err := c.HasKubeletBinding(ctx); has || err != nil {
		return err
	}
	binding := rbacapply.ClusterRoleBinding(kubeletBinding).
		WithRoleRef(rbacapply.RoleRef().WithAPIGroup(rbacv1.GroupName).WithKind("ClusterRole").WithName(kubeletRole)).
		WithSubjects(rbacapply.Subject().WithAPIGroup(rbacv1.GroupName).WithKind(rbacv1.UserKind).WithName(kubeletClient))
	return c.call(ctx, "apply the ClusterRoleBinding "+kubeletBinding, func(ctx context.Context) error {
		_, err := c.RbacV1().ClusterRoleBindings().Apply(ctx, binding, metav1.ApplyOptions{FieldManager: "strake", Force: true})
		return err
	})
}

// HasKubeletBinding reports whether what EnsureKubeletBinding grants is in place.
func (c *Client) HasKubeletBinding(ctx context.Context) (bool, error) {
	has := false
	err := c.call(ctx, "read the ClusterRoleBinding "+kubeletBinding, func(ctx context.Context) error {
		binding, err := c.RbacV1().ClusterRoleBindings().Get(ctx, kubeletBinding, metav1.GetOptions{})
		has = err == nil && binding.RoleRef.Name == kubeletRole &&
			slices.Contains(binding.Subjects, rbacv1.Subject{APIGroup: rbacv1.GroupName, Kind: rbacv1.UserKind, Name: kubeletClient})
		return ignoreNotFound(err)
	})
	return has, err
}
