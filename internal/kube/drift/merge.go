package drift

import (
	"maps"
	"reflect"
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/strake-k8s/strake/internal/kube"
	"github.com/strake-k8s/strake/internal/kube/addon/object"
)

// mapping is a map as it comes out of JSON.
type mapping = map[string]any

func child(m mapping, key string) mapping {
	inner, _ := m[key].(mapping)
	return inner
}

func items(m mapping, key string) []mapping {
	list, _ := m[key].([]any)
	found := make([]mapping, len(list))
	for i, item := range list {
		found[i], _ = item.(mapping)
	}
	return found
}

// merge returns the wanted object with what users own of the live one, which may be nil. It changes neither.
func (w Wanted) merge(wanted, live *unstructured.Unstructured) *unstructured.Unstructured {
	next, ref := wanted.DeepCopy(), object.RefOf(wanted)
	delete(next.Object, "status")
	for _, subject := range items(next.Object, "subjects") {
		if subject["kind"] != rbacv1.ServiceAccountKind {
			subject["apiGroup"] = rbacv1.GroupName
		}
	}
	if text, ok := child(next.Object, "data")[corefileKey].(string); ok {
		child(next.Object, "data")[corefileKey] = kube.CorefileFor(w.DNSTag, text)
	}
	if live == nil {
		return next
	}
	live = live.DeepCopy()
	root := place{next: next.Object, live: live.Object, unpatched: next.Object}
	if i := slices.Index(object.Refs(w.Unpatched), ref); i >= 0 {
		root.unpatched = w.Unpatched[i].Object
	}
	switch {
	case isWorkload(live):
		root.in("spec").mergeWorkload(ref.Kind == "Deployment" || w.OtherNetwork)
		keepReplicas(next, live)
	case ref.Kind == "ConfigMap":
		root.in("data").mergeData()
		root.keepAddedKeys("data", "binaryData")
	case ref.Kind == "Service":
		spec := root.in("spec")
		spec.keep("externalIPs", "internalTrafficPolicy", "sessionAffinity", "sessionAffinityConfig", "trafficDistribution")
		spec.keepAddedItems("ports", samePort("port"))
	case ref.Kind == "ServiceAccount":
		root.keep("imagePullSecrets", "secrets")
	case ref.Kind == "ClusterRole" && PartOf(ref) == CoreDNS:
		// Plugins in the Corefile may need more.
		root.keepAddedItems("rules", equal)
	}
	object.Mark(live, next.GetLabels(), next.GetAnnotations())
	live.SetManagedFields(nil)
	next.Object["metadata"] = live.Object["metadata"]
	return next
}

// place is the same mapping in the object that is being made, in the live one, and in kubeadm's without the user's patches.
type place struct{ next, live, unpatched mapping }

func (p place) in(key string) place {
	return place{child(p.next, key), child(p.live, key), child(p.unpatched, key)}
}

// named returns the places of the wanted items of a list.
func (p place) named(key string) (places []place) {
	for _, item := range items(p.next, key) {
		twin := func(other mapping) mapping {
			list := items(other, key)
			if i := slices.IndexFunc(list, func(m mapping) bool { return m["name"] == item["name"] }); i >= 0 {
				return list[i]
			}
			return nil
		}
		places = append(places, place{item, twin(p.live), twin(p.unpatched)})
	}
	return places
}

// keep leaves fields as they are in the cluster, set or not, unless a patch has changed them.
func (p place) keep(keys ...string) {
	if p.next == nil || p.live == nil {
		return
	}
	for _, key := range keys {
		switch value, has := p.live[key]; {
		case !reflect.DeepEqual(p.next[key], p.unpatched[key]):
		case has:
			p.next[key] = value
		default:
			delete(p.next, key)
		}
	}
}

// keepAddedKeys keeps the entries that users have added to maps.
func (p place) keepAddedKeys(keys ...string) {
	for _, key := range keys {
		if all := maps.Clone(child(p.live, key)); all != nil && p.next != nil {
			maps.Copy(all, child(p.next, key))
			p.next[key] = all
		}
	}
}

// keepAddedItems keeps the items that users have added to a list, and the list's order.
func (p place) keepAddedItems(key string, same func(a, b mapping) bool) {
	var all []any
	wanted := items(p.next, key)
	placed := make([]bool, len(wanted))
	for _, item := range items(p.live, key) {
		switch i := slices.IndexFunc(wanted, func(w mapping) bool { return same(w, item) }); {
		case i < 0:
			all = append(all, item)
		case !placed[i]:
			all, placed[i] = append(all, wanted[i]), true
		}
	}
	for i, item := range wanted {
		if !placed[i] {
			all = append(all, item)
		}
	}
	if len(all) > 0 && p.next != nil {
		p.next[key] = all
	}
}

func equal(a, b mapping) bool { return reflect.DeepEqual(a, b) }

func sameIn(key string) func(a, b mapping) bool {
	return func(a, b mapping) bool { return a[key] == b[key] }
}

func samePort(number string) func(a, b mapping) bool {
	return func(a, b mapping) bool {
		return a["name"] != nil && a["name"] == b["name"] || a[number] == b[number] && a["protocol"] == b["protocol"]
	}
}

// mergeWorkload is for the spec of a Deployment or a DaemonSet. With selectable, users may narrow the nodes that it runs on.
func (p place) mergeWorkload(selectable bool) {
	p.keep("strategy", "updateStrategy", "minReadySeconds", "revisionHistoryLimit", "progressDeadlineSeconds")
	p.in("template").in("metadata").keepAddedKeys("labels", "annotations")
	pod := p.in("template").in("spec")
	pod.keep("affinity", "topologySpreadConstraints", "imagePullSecrets", "dnsConfig", "hostAliases", "terminationGracePeriodSeconds")
	if selectable {
		pod.keepAddedKeys("nodeSelector")
	}
	for _, container := range pod.named("containers") {
		container.keep("resources")
		for _, probe := range []string{"livenessProbe", "readinessProbe"} {
			container.in(probe).keep("initialDelaySeconds", "periodSeconds", "timeoutSeconds", "successThreshold", "failureThreshold")
		}
		container.keepAddedItems("env", sameIn("name"))
		container.keepAddedItems("ports", samePort("containerPort"))
		container.keepAddedItems("volumeMounts", sameIn("mountPath"))
	}
	for _, volume := range pod.named("volumes") {
		// A volume that names no keys has them all.
		if files := volume.in("configMap"); files.next["items"] != nil {
			if files.live != nil && files.live["items"] == nil {
				files.keep("items")
			}
			files.keepAddedItems("items", sameIn("path"))
		}
	}
	pod.keepAddedItems("tolerations", equal)
	for _, key := range []string{"containers", "initContainers", "volumes"} {
		pod.keepAddedItems(key, sameIn("name"))
	}
}

// keepReplicas keeps a count that is higher, or that an autoscaler has set and would set again.
func keepReplicas(next, live *unstructured.Unstructured) {
	have, _ := child(live.Object, "spec")["replicas"].(int64)
	want, counted := child(next.Object, "spec")["replicas"].(int64)
	if counted && (have > want || have > 0 && slices.ContainsFunc(live.GetManagedFields(), isAutoscaler)) {
		child(next.Object, "spec")["replicas"] = have
	}
}

func isAutoscaler(writer metav1.ManagedFieldsEntry) bool {
	return writer.Subresource == "scale" && (writer.Manager == "kube-controller-manager" || strings.Contains(writer.Manager, "autoscaler"))
}

// mergeData is for a ConfigMap's data. A document that only reads differently stays, and so does a Corefile that works.
func (p place) mergeData() {
	for key, value := range maps.Clone(p.next) {
		want, _ := value.(string)
		have, _ := p.live[key].(string)
		if key != corefileKey {
			if len(documentDifferences(key, have, want)) == 0 {
				p.next[key] = have
			}
			continue
		}
		repaired, problem := repairCorefile(have, want)
		if p.next[key] = repaired; problem != "" && have != "" {
			p.next[savedCorefileKey] = have
		}
	}
}
