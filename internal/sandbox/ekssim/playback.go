package ekssim

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/yaml"

	"github.com/strake-k8s/strake/internal/sandbox"
)

// player stands in for the kubelets and controllers of a cluster that is an API server alone. It ignores errors: what
// fails in one round is tried again in the next.
type player struct {
	kubernetes.Interface

	// made holds the objects that are made once, and are their user's from then on.
	made map[string]bool
	// registered is each node as it was last written.
	registered map[string]node
}

// roundInput is what one round takes from the simulator.
type roundInput struct {
	nodes   []node
	grants  []grant
	fargate profiles
	cni     bool
	// roles are the node roles that EKS itself keeps in aws-auth.
	roles []string
}

func (r *region) play(c *cluster, access sandbox.Access) {
	client, err := kubernetes.NewForConfig(&rest.Config{
		Host: access.Server, QPS: -1, WarningHandler: rest.NoWarnings{},
		TLSClientConfig: rest.TLSClientConfig{CAData: access.CA, CertData: access.Cert, KeyData: access.Key},
	})
	if err != nil {
		c.Health.Issues = []issue{{"InternalFailure", err.Error()}}
		return
	}
	ctx, stop := context.WithCancel(r.ctx)
	c.stopPlayback = stop
	p := &player{client, map[string]bool{}, map[string]node{}}
	go func() {
		for ticks := time.Tick(200 * time.Millisecond); ctx.Err() == nil; <-ticks {
			var s roundInput
			r.cloud.Do(func() { s = r.roundInput(c) })
			p.createDefaults(ctx, s)
			mappings := p.mapRoles(ctx, s.roles)
			p.register(ctx, s.nodes)
			ownNetwork := p.runWorkloads(ctx, s)
			p.finishDeletions(ctx)
			r.cloud.Do(func() {
				if c.ownNetwork = c.ownNetwork || ownNetwork; mappings != nil {
					c.mappings = mappings
				}
			})
		}
	}()
}

func (r *region) roundInput(c *cluster) roundInput {
	s := roundInput{nodes: r.nodes(c), cni: c.selfManaged || c.addons["vpc-cni"] != nil}
	s.fargate = profiles{}
	for name, p := range c.profiles {
		s.fargate[name] = new(*p)
	}
	for _, e := range c.entries {
		s.grants = append(s.grants, values(e.policies)...)
	}
	for _, g := range values(c.nodegroups) {
		if c.Access.Mode != "API" {
			s.roles = append(s.roles, withoutPath(g.Role))
		}
	}
	return s
}

// creator is a client for one kind.
type creator[T any] interface {
	Create(context.Context, T, metav1.CreateOptions) (T, error)
}

func makeOnce[T metav1.Object](ctx context.Context, p *player, client creator[T], o T) {
	if !p.made[o.GetName()] {
		_, err := client.Create(ctx, o, metav1.CreateOptions{})
		p.made[o.GetName()] = err == nil || apierrors.IsAlreadyExists(err)
	}
}

// createDefaults makes what every cluster has, and the bindings that stand in for access policies.
func (p *player) createDefaults(ctx context.Context, s roundInput) {
	makeOnce(ctx, p, p.StorageV1().StorageClasses(), &storagev1.StorageClass{
		ObjectMeta: metav1.ObjectMeta{Name: "gp2"}, Provisioner: "kubernetes.io/aws-ebs",
		Parameters: map[string]string{"type": "gp2", "fsType": "ext4"}, VolumeBindingMode: new(storagev1.VolumeBindingWaitForFirstConsumer),
	})
	if labels := map[string]string{"k8s-app": "aws-node"}; s.cni {
		makeOnce(ctx, p, p.AppsV1().DaemonSets("kube-system"), &appsv1.DaemonSet{
			ObjectMeta: metav1.ObjectMeta{Name: "aws-node", Labels: labels},
			Spec: appsv1.DaemonSetSpec{Selector: &metav1.LabelSelector{MatchLabels: labels}, Template: corev1.PodTemplateSpec{
				ObjectMeta: metav1.ObjectMeta{Labels: labels},
				Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "aws-node", Image: "sandbox.invalid/amazon-k8s-cni"}}},
			}},
		})
	}
	for _, g := range s.grants {
		for _, namespace := range g.namespaces() {
			subjects := []rbacv1.Subject{{Kind: rbacv1.GroupKind, Name: g.group(namespace)}}
			for _, role := range policyRoles[g.Policy] {
				meta, ref := metav1.ObjectMeta{Name: g.group(namespace) + ":" + role}, rbacv1.RoleRef{Kind: "ClusterRole", Name: role}
				if namespace == "" {
					makeOnce(ctx, p, p.RbacV1().ClusterRoleBindings(), &rbacv1.ClusterRoleBinding{ObjectMeta: meta, Subjects: subjects, RoleRef: ref})
				} else {
					makeOnce(ctx, p, p.RbacV1().RoleBindings(namespace), &rbacv1.RoleBinding{ObjectMeta: meta, Subjects: subjects, RoleRef: ref})
				}
			}
		}
	}
}

type mapping struct {
	Role     string   `json:"rolearn,omitempty"`
	User     string   `json:"userarn,omitempty"`
	Username string   `json:"username"`
	Groups   []string `json:"groups"`
}

// mapRoles adds a row to aws-auth for each managed group's role, once, and returns all rows, or nil if it cannot tell.
func (p *player) mapRoles(ctx context.Context, roles []string) map[string]sandbox.User {
	configMaps := p.CoreV1().ConfigMaps("kube-system")
	auth, err := configMaps.Get(ctx, "aws-auth", metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		auth = &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "aws-auth"}}
	} else if err != nil {
		return nil
	}
	var roleRows, userRows []mapping
	_ = yaml.Unmarshal([]byte(auth.Data["mapRoles"]), &roleRows) // What EKS cannot read maps nobody.
	_ = yaml.Unmarshal([]byte(auth.Data["mapUsers"]), &userRows)
	all := map[string]sandbox.User{}
	for _, row := range slices.Concat(roleRows, userRows) {
		all[cmp.Or(row.Role, row.User)] = sandbox.User{Name: row.Username, Groups: row.Groups}
	}
	for _, role := range roles {
		if _, mapped := all[role]; mapped || p.made[role] {
			p.made[role] = true
			continue
		}
		text, _ := yaml.Marshal(append(roleRows, mapping{role, "", "system:node:{{EC2PrivateDNSName}}", []string{"system:bootstrappers", "system:nodes"}}))
		data := map[string]string{}
		maps.Copy(data, auth.Data)
		data["mapRoles"], auth.Data = string(text), data
		if auth.ResourceVersion == "" {
			_, _ = configMaps.Create(ctx, auth, metav1.CreateOptions{})
		} else {
			_, _ = configMaps.Update(ctx, auth, metav1.UpdateOptions{})
		}
		break
	}
	return all
}

// register keeps a Node for each node. One that a client deletes is not recreated, since a running kubelet does not register
// again.
func (p *player) register(ctx context.Context, nodes []node) {
	client := p.CoreV1().Nodes()
	for name, n := range p.registered {
		if !slices.ContainsFunc(nodes, func(other node) bool { return other.providerID == n.providerID }) {
			if err := client.Delete(ctx, name, metav1.DeleteOptions{}); err == nil || apierrors.IsNotFound(err) {
				delete(p.registered, name)
			}
		}
	}
	for _, n := range nodes {
		last, known := p.registered[n.name]
		if known && maps.Equal(last.labels, n.labels) && slices.Equal(last.taints, n.taints) {
			continue
		}
		live, err := client.Get(ctx, n.name, metav1.GetOptions{})
		if apierrors.IsNotFound(err) && !known {
			live, err = client.Create(ctx, n.object(), metav1.CreateOptions{})
		}
		if err != nil {
			continue
		}
		// This also takes off the taint that a new node has until a controller sees it ready.
		live.Labels, live.Spec.Taints = n.labels, n.taints
		if _, err := client.Update(ctx, live, metav1.UpdateOptions{}); err == nil {
			p.registered[n.name] = n
		}
	}
}

func (n node) object() *corev1.Node {
	return &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: n.name, Labels: n.labels},
		Spec:       corev1.NodeSpec{ProviderID: n.providerID, Taints: n.taints},
		Status: corev1.NodeStatus{
			Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue, Reason: "KubeletReady", LastHeartbeatTime: metav1.Now()}},
			Addresses:  []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: n.address}, {Type: corev1.NodeInternalDNS, Address: n.name}},
			NodeInfo:   corev1.NodeSystemInfo{KubeletVersion: n.version, OperatingSystem: "linux", Architecture: n.labels[corev1.LabelArchStable]},
		},
	}
}

// fits reports whether replicas have room, by taints and by whether they may share a node.
func (s roundInput) fits(namespace string, pod corev1.PodTemplateSpec, replicas int32) bool {
	if a := pod.Spec.Affinity; a == nil || a.PodAntiAffinity == nil || len(a.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution) == 0 {
		replicas = min(replicas, 1)
	}
	return s.fargate.take(namespace, pod.Labels) || hosts(s.nodes, pod.Spec.Tolerations) >= int(replicas)
}

// runWorkloads shows workloads as rolled out, though no pod exists. It reports whether one could be a network plugin.
func (p *player) runWorkloads(ctx context.Context, s roundInput) (ownNetwork bool) {
	apps, all, update := p.AppsV1(), metav1.ListOptions{}, metav1.UpdateOptions{}
	if list, err := apps.DaemonSets("").List(ctx, all); err == nil {
		for _, d := range list.Items {
			ownNetwork = ownNetwork || d.Spec.Template.Spec.HostNetwork
			if n := int32(len(s.nodes)); d.Status.ObservedGeneration != d.Generation || d.Status.NumberReady != n {
				d.Status = appsv1.DaemonSetStatus{
					ObservedGeneration: d.Generation, DesiredNumberScheduled: n, CurrentNumberScheduled: n, UpdatedNumberScheduled: n, NumberReady: n, NumberAvailable: n,
				}
				_, _ = apps.DaemonSets(d.Namespace).UpdateStatus(ctx, &d, update)
			}
		}
	}
	if list, err := apps.Deployments("").List(ctx, all); err == nil {
		for _, d := range list.Items {
			if n := *d.Spec.Replicas; d.Status.ObservedGeneration != d.Generation && s.fits(d.Namespace, d.Spec.Template, n) {
				d.Status = appsv1.DeploymentStatus{
					ObservedGeneration: d.Generation, Replicas: n, UpdatedReplicas: n, ReadyReplicas: n, AvailableReplicas: n,
					Conditions: []appsv1.DeploymentCondition{
						{Type: appsv1.DeploymentAvailable, Status: corev1.ConditionTrue, Reason: "MinimumReplicasAvailable"},
						{Type: appsv1.DeploymentProgressing, Status: corev1.ConditionTrue, Reason: "NewReplicaSetAvailable"},
					},
				}
				_, _ = apps.Deployments(d.Namespace).UpdateStatus(ctx, &d, update)
			}
		}
	}
	if list, err := apps.StatefulSets("").List(ctx, all); err == nil {
		for _, set := range list.Items {
			if n := *set.Spec.Replicas; set.Status.ObservedGeneration != set.Generation && s.fits(set.Namespace, set.Spec.Template, n) {
				set.Status = appsv1.StatefulSetStatus{
					ObservedGeneration: set.Generation, Replicas: n, UpdatedReplicas: n, CurrentReplicas: n, ReadyReplicas: n, AvailableReplicas: n,
				}
				_, _ = apps.StatefulSets(set.Namespace).UpdateStatus(ctx, &set, update)
			}
		}
	}
	return ownNetwork
}

// finishDeletions lets go of the pods and namespaces that wait for a kubelet or a controller.
func (p *player) finishDeletions(ctx context.Context) {
	core := p.CoreV1()
	if list, err := core.Pods("").List(ctx, metav1.ListOptions{}); err == nil {
		for _, pod := range list.Items {
			if pod.DeletionTimestamp != nil {
				options := metav1.NewPreconditionDeleteOptions(string(pod.UID))
				options.GracePeriodSeconds = new(int64(0))
				_ = core.Pods(pod.Namespace).Delete(ctx, pod.Name, *options)
			}
		}
	}
	if list, err := core.Namespaces().List(ctx, metav1.ListOptions{FieldSelector: "status.phase=Terminating"}); err == nil {
		for _, namespace := range list.Items {
			namespace.Spec.Finalizers = nil
			_, _ = core.Namespaces().Finalize(ctx, &namespace, metav1.UpdateOptions{})
		}
	}
}
