package kube

import (
	"context"
	"slices"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	rbacapply "k8s.io/client-go/applyconfigurations/rbac/v1"
)

// Agent is one of strake-node's daemons, by the name of its ClusterRole and of that role's binding.
type Agent string

// The agents that call the API. All but the pod network do so as a user of the same name.
const (
	PodNetworkAgent Agent = "strake:pod-network"
	AddressAgent    Agent = "strake:api-address"
	ApproverAgent   Agent = "strake:approver"
)

// Agents lists them all.
func Agents() []Agent { return []Agent{PodNetworkAgent, AddressAgent, ApproverAgent} }

func (a Agent) subject() rbacv1.Subject {
	if a == PodNetworkAgent {
		return rbacv1.Subject{APIGroup: rbacv1.GroupName, Kind: rbacv1.GroupKind, Name: "system:nodes"}
	}
	return rbacv1.Subject{APIGroup: rbacv1.GroupName, Kind: rbacv1.UserKind, Name: string(a)}
}

func (a Agent) rules() []rbacv1.PolicyRule {
	rule := func(group, resource, name string, verbs ...string) rbacv1.PolicyRule {
		r := rbacv1.PolicyRule{APIGroups: []string{group}, Resources: []string{resource}, Verbs: verbs}
		if name != "" {
			r.ResourceNames = []string{name}
		}
		return r
	}
	const leases, certificates = "coordination.k8s.io", "certificates.k8s.io"
	switch a {
	case AddressAgent:
		// RBAC cannot limit a create by name.
		return []rbacv1.PolicyRule{rule(leases, "leases", "strake-api-address", "get", "update"), rule(leases, "leases", "", "create")}
	case ApproverAgent:
		return []rbacv1.PolicyRule{
			rule("", "nodes", "", "get"), rule(certificates, "certificatesigningrequests", "", "list", "watch"),
			rule(certificates, "certificatesigningrequests/approval", "", "patch"), rule(certificates, "signers", "kubernetes.io/kubelet-serving", "approve"),
		}
	default:
		// The Node authorizer shows a kubelet only what runs on it. Routes lead to every node, and a policy can name any pod.
		return []rbacv1.PolicyRule{
			rule("", "nodes", "", "list", "watch"), rule("", "pods", "", "list", "watch"), rule("", "namespaces", "", "list", "watch"),
			rule("networking.k8s.io", "networkpolicies", "", "list", "watch"),
		}
	}
}

func (a Agent) objects() (*rbacapply.ClusterRoleApplyConfiguration, *rbacapply.ClusterRoleBindingApplyConfiguration) {
	role := rbacapply.ClusterRole(string(a))
	for _, r := range a.rules() {
		role.WithRules(rbacapply.PolicyRule().WithAPIGroups(r.APIGroups...).WithResources(r.Resources...).WithResourceNames(r.ResourceNames...).WithVerbs(r.Verbs...))
	}
	subject := a.subject()
	return role, clusterBinding(string(a), string(a), subject.Kind, subject.Name)
}

// Grant gives an agent its rights.
func (c *Client) Grant(ctx context.Context, a Agent) error {
	name := string(a)
	role, binding := a.objects()
	options := metav1.ApplyOptions{FieldManager: "strake", Force: true}
	return c.call(ctx, "apply the ClusterRole "+name+" and its binding", func(ctx context.Context) error {
		if _, err := c.RbacV1().ClusterRoles().Apply(ctx, role, options); err != nil {
			return err
		}
		_, err := c.RbacV1().ClusterRoleBindings().Apply(ctx, binding, options)
		return err
	})
}

// Granted reports whether an agent has its rights.
func (c *Client) Granted(ctx context.Context, a Agent) (has bool, err error) {
	name := string(a)
	err = c.call(ctx, "read the ClusterRole "+name+" and its binding", func(ctx context.Context) error {
		role, err := c.RbacV1().ClusterRoles().Get(ctx, name, metav1.GetOptions{})
		if err != nil {
			return ignoreNotFound(err)
		}
		binding, err := c.RbacV1().ClusterRoleBindings().Get(ctx, name, metav1.GetOptions{})
		if err != nil {
			return ignoreNotFound(err)
		}
		has = equality.Semantic.DeepEqual(role.Rules, a.rules()) && binding.RoleRef.Name == name && slices.Contains(binding.Subjects, a.subject())
		return nil
	})
	return has, err
}

// Policies returns the NetworkPolicies, each as NAMESPACE/NAME.
func (c *Client) Policies(ctx context.Context) (names []string, err error) {
	err = c.call(ctx, "list NetworkPolicies", func(ctx context.Context) error {
		list, err := c.NetworkingV1().NetworkPolicies(metav1.NamespaceAll).List(ctx, metav1.ListOptions{})
		if names = nil; err != nil {
			return err
		}
		for _, policy := range list.Items {
			names = append(names, policy.Namespace+"/"+policy.Name)
		}
		return nil
	})
	return names, err
}
