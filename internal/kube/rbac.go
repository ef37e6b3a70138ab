package kube

import (
	"context"
	"slices"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	rbacapply "k8s.io/client-go/applyconfigurations/rbac/v1"
)

// From 1.33.12, 1.35.5, 1.36.1 and 1.37, kubeadm puts a new API server's certificate for kubelets in no group. Its rights
// come from this binding, which `kubeadm join` does not make.
const (
	// KubeletBinding is its name.
	KubeletBinding = "kubeadm:apiserver-kubelet-client"
	kubeletRole    = "system:kubelet-api-admin"
	kubeletClient  = "kube-apiserver-kubelet-client"
)

// AdminBinding gives admin.conf its rights, as a member of the group of the same name. kubeadm's dry run does not show it.
const AdminBinding = "kubeadm:cluster-admins"

func clusterBinding(name, role, subjectKind, subject string) *rbacapply.ClusterRoleBindingApplyConfiguration {
	return rbacapply.ClusterRoleBinding(name).
		WithRoleRef(rbacapply.RoleRef().WithAPIGroup(rbacv1.GroupName).WithKind("ClusterRole").WithName(role)).
		WithSubjects(rbacapply.Subject().WithAPIGroup(rbacv1.GroupName).WithKind(subjectKind).WithName(subject))
}

// Rights returns AdminBinding, the roles and bindings of agents, and with toKubelets what EnsureKubeletBinding makes.
func Rights(agents []Agent, toKubelets bool) []*unstructured.Unstructured {
	rights := []*unstructured.Unstructured{toUnstructured(clusterBinding(AdminBinding, "cluster-admin", rbacv1.GroupKind, AdminBinding))}
	if toKubelets {
		rights = append(rights, toUnstructured(clusterBinding(KubeletBinding, kubeletRole, rbacv1.UserKind, kubeletClient)))
	}
	for _, agent := range agents {
		role, binding := agent.objects()
		rights = append(rights, toUnstructured(role), toUnstructured(binding))
	}
	return rights
}

func toUnstructured(o runtime.ApplyConfiguration) *unstructured.Unstructured {
	// Kubernetes' own types convert.
	fields, _ := runtime.DefaultUnstructuredConverter.ToUnstructured(o)
	return &unstructured.Unstructured{Object: fields}
}

// EnsureKubeletBinding lets the API servers read logs and run commands through kubelets.
func (c *Client) EnsureKubeletBinding(ctx context.Context) error {
	if has, err := c.HasKubeletBinding(ctx); has || err != nil {
		return err
	}
	binding := clusterBinding(KubeletBinding, kubeletRole, rbacv1.UserKind, kubeletClient)
	return c.call(ctx, "apply the ClusterRoleBinding "+KubeletBinding, func(ctx context.Context) error {
		_, err := c.RbacV1().ClusterRoleBindings().Apply(ctx, binding, metav1.ApplyOptions{FieldManager: "strake", Force: true})
		return err
	})
}

// HasKubeletBinding reports whether what EnsureKubeletBinding grants is in place.
func (c *Client) HasKubeletBinding(ctx context.Context) (bool, error) {
	has := false
	err := c.call(ctx, "read the ClusterRoleBinding "+KubeletBinding, func(ctx context.Context) error {
		binding, err := c.RbacV1().ClusterRoleBindings().Get(ctx, KubeletBinding, metav1.GetOptions{})
		has = err == nil && binding.RoleRef.Name == kubeletRole &&
			slices.Contains(binding.Subjects, rbacv1.Subject{APIGroup: rbacv1.GroupName, Kind: rbacv1.UserKind, Name: kubeletClient})
		return ignoreNotFound(err)
	})
	return has, err
}
