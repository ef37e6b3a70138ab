package eks

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	v1 "github.com/strake-k8s/strake/api/v1"
	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/provider"
)

const roleAnnotation = "eks.amazonaws.com/role-arn"

// ownAddons returns the add-ons that the provider brings.
func (p *planner) ownAddons() (map[string]provider.Addon, error) {
	if err := p.seen.classes.err; err != nil {
		return nil, fmt.Errorf("the add-ons cannot be planned, since the API does not answer: %w. `--until infrastructure` does without it", err)
	}
	all := p.karpenterAddons()
	if p.brings(config.LoadBalancer) {
		all[balancerAddon] = p.balancerController()
	}
	add := func(name, namespace string, typed runtime.Object) error {
		object, err := runtime.DefaultUnstructuredConverter.ToUnstructured(typed)
		all[name] = provider.Addon{Addon: v1.Addon{Namespace: namespace}, Objects: append(all[name].Objects, object)}
		return err
	}
	for _, name := range sortedKeys(p.storageClasses()) {
		if err := add(classesAddon, metav1.NamespaceSystem, p.storageClass(name)); err != nil {
			return nil, err
		}
	}
	for _, key := range sortedKeys(p.eks.ServiceAccounts) {
		spec := p.eks.ServiceAccounts[key]
		if !*cmp.Or(spec.Create, &spec.IRSA) || p.bringsAccount(key) {
			continue
		}
		namespace, name, _ := strings.Cut(key, "/")
		account := &corev1.ServiceAccount{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "ServiceAccount"}, ObjectMeta: metav1.ObjectMeta{Name: name}}
		if spec.IRSA {
			account.Annotations = map[string]string{roleAnnotation: p.accountRoleARN(key)}
		}
		if err := add("eks-accounts-"+namespace[:min(len(namespace), 50)], namespace, account); err != nil {
			return nil, err
		}
	}
	return all, nil
}

// bringsAccount reports whether a managed add-on or one of Strake's charts makes a service account itself.
func (f file) bringsAccount(key string) bool {
	return key == karpenterAccount && f.eks.Karpenter != nil || key == balancerAccount && f.brings(config.LoadBalancer) ||
		slices.ContainsFunc(sortedKeys(f.baseAddons()), func(name string) bool { return addonAccounts()[name] == key })
}

func (c *cloud) storageClass(name string) *storagev1.StorageClass {
	spec := c.storageClasses()[name]
	class := &storagev1.StorageClass{
		TypeMeta:    metav1.TypeMeta{APIVersion: "storage.k8s.io/v1", Kind: "StorageClass"},
		ObjectMeta:  metav1.ObjectMeta{Name: name, Labels: spec.Labels, Annotations: maps.Clone(spec.Annotations)},
		Provisioner: "ebs.csi.aws.com", Parameters: map[string]string{"type": string(cmp.Or(spec.Type, "gp3"))},
		ReclaimPolicy:        new(corev1.PersistentVolumeReclaimPolicy(cmp.Or(spec.ReclaimPolicy, "Delete"))),
		VolumeBindingMode:    new(storagev1.VolumeBindingMode(cmp.Or(spec.VolumeBindingMode, "WaitForFirstConsumer"))),
		AllowVolumeExpansion: spec.AllowVolumeExpansion, MountOptions: spec.MountOptions,
	}
	if spec.Default {
		metav1.SetMetaDataAnnotation(&class.ObjectMeta, defaultMark, "true")
	}
	if encrypted := c.seen.classes.encryption(name, spec); encrypted != "" {
		class.Parameters["encrypted"] = encrypted
	}
	if spec.KMSKey != "" {
		class.Parameters["kmsKeyId"] = spec.KMSKey
	}
	if spec.IOPSPerGB > 0 {
		class.Parameters["iopsPerGB"] = strconv.Itoa(spec.IOPSPerGB)
	}
	if len(spec.Zones) > 0 {
		class.AllowedTopologies = []corev1.TopologySelectorTerm{{
			MatchLabelExpressions: []corev1.TopologySelectorLabelRequirement{{Key: corev1.LabelTopologyZone, Values: spec.Zones}},
		}}
	}
	return class
}
