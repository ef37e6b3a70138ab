package eks

import (
	"context"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/strake-k8s/strake/api/v1"
	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/kube"
	"github.com/strake-k8s/strake/internal/kube/addon"
	"github.com/strake-k8s/strake/internal/kube/addon/object"
)

const (
	// builtinClass comes with kubernetes.storage.
	builtinClass = "gp3"
	classesAddon = "eks-storage-classes"
	defaultMark  = "storageclass.kubernetes.io/is-default-class"
)

// component is what serves kubernetes.storage, metrics or loadBalancer.
type component struct {
	builtin config.Builtin
	// name is that of its chart, and of its managed add-on if it has one.
	name       string
	deployment string
}

var components = []component{
	{config.Storage, ebsDriver, "ebs-csi-controller"},
	{config.Metrics, metricsServer, metricsServer},
	{config.LoadBalancer, balancerChart, balancerChart},
}

// runsAs allows for the release's name, which a chart may put in front.
func (c component) runsAs(deployment string) bool { return strings.HasSuffix(deployment, c.deployment) }

// theirs is what the user has of the things that the built-in add-ons would bring.
type theirs struct {
	// instead names what does an add-on's work.
	instead map[config.Builtin]string
	// class and defaultClass say that a storage class of the user's has the built-in one's name, or is the default.
	class, defaultClass bool
	// err says why the file's add-ons could not be read.
	err error
}

func (t *theirs) noteClass(class metav1.Object) {
	t.class = t.class || class.GetName() == builtinClass
	t.defaultClass = t.defaultClass || class.GetAnnotations()[defaultMark] == "true"
}

// brings reports whether Strake installs the component of a built-in add-on.
func (f file) brings(b config.Builtin) bool { return f.Wants(b) && f.theirs.instead[b] == "" }

// declared looks through the file's own add-ons. A chart is known by its name, since it is rendered only later.
func (f file) declared(cacheDir string) theirs {
	t := theirs{instead: map[config.Builtin]string{}}
	if !slices.ContainsFunc(config.Builtins(), f.Wants) {
		return t
	}
	set, err := addon.Load(f.Cluster, cacheDir)
	if t.err = err; err != nil {
		return t
	}
	for _, d := range set.Declarations() {
		for _, c := range components {
			runs := func(o object.Object) bool { return o.GetKind() == "Deployment" && c.runsAs(o.GetName()) }
			if d.Chart == c.name || slices.ContainsFunc(d.Objects, runs) {
				t.instead[c.builtin] = "the add-on " + d.Addon
			}
		}
		for _, o := range d.Objects {
			if o.GetKind() == "StorageClass" {
				t.noteClass(o)
			}
		}
	}
	return t
}

// needsSurvey reports whether the built-in add-ons depend on what is in the cluster. Installed metrics do not.
func (f file) needsSurvey(w *observed) bool {
	return f.Wants(config.Storage) || f.brings(config.LoadBalancer) || f.brings(config.Metrics) && w.addons[metricsServer] == nil
}

// readDeployments returns the names of those in kube-system that no add-on of Strake's or of the file's has made.
func readDeployments(ctx context.Context, client *kube.Client) (names []string, _ error) {
	list, err := client.AppsV1().Deployments(metav1.NamespaceSystem).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	for _, d := range list.Items {
		if d.Labels[object.Owner] == "" && d.Labels["app.kubernetes.io/instance"] != balancerAddon {
			names = append(names, d.Name)
		}
	}
	return names, nil
}

// survey adds what the user runs in the cluster to what the file declares.
func (c *cloud) survey(w *observed) theirs {
	t := c.inFile()
	t.instead = maps.Clone(t.instead)
	for _, part := range components {
		managed := w.addons[part.name]
		i := slices.IndexFunc(w.classes.deployments, part.runsAs)
		switch {
		case managed != nil && !c.owns(managed.Tags):
			t.instead[part.builtin] = "the EKS add-on " + part.name + ", which Strake did not make,"
		case managed == nil && i >= 0:
			t.instead[part.builtin] = "the Deployment kube-system/" + w.classes.deployments[i]
		}
	}
	for _, class := range w.classes.storage {
		if class.Labels[object.Owner] != classesAddon {
			t.noteClass(&class)
		}
	}
	return t
}

// storageClasses returns the file's and the built-in one, which is the default unless the user has another.
func (f file) storageClasses() map[string]v1.EKSStorageClass {
	all, hasDefault := map[string]v1.EKSStorageClass{}, f.theirs.defaultClass
	for name, class := range f.eks.StorageClasses {
		all[name], hasDefault = class, hasDefault || class.Default
	}
	if _, named := all[builtinClass]; f.Wants(config.Storage) && !named && !f.theirs.class {
		all[builtinClass] = v1.EKSStorageClass{Default: !hasDefault, AllowVolumeExpansion: new(true)}
	}
	return all
}

// explainBuiltins says where the file asks for an add-on and Strake installs none.
func (p *planner) explainBuiltins() {
	if p.theirs.err != nil {
		p.refuse("%w", p.theirs.err)
	}
	for _, c := range components {
		switch instead := p.theirs.instead[c.builtin]; {
		case !p.Wants(c.builtin):
		case instead != "":
			p.warn("kubernetes.%s installs no %s, since %s does its work", c.builtin, c.name, instead)
		case !orTrue(p.eks.Addons[c.name].Enabled):
			p.warn("kubernetes.%s installs no %s, since provider.eks.addons turns that off", c.builtin, c.name)
		}
	}
}
