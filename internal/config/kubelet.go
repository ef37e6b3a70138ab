package config

import (
	"encoding/json"
	"errors"
	"reflect"
	"strings"

	kubeletv1 "k8s.io/kubelet/config/v1beta1"
)

// mostPods is how many addresses a node's /24 has for pods.
const mostPods = 253

// clusterWide are the kubelet's fields that cannot differ between nodes, each with advice for a user who sets it.
var clusterWide = [][2]string{
	{"apiVersion", "give only the fields under it"}, {"kind", "give only the fields under it"},
	{"cgroupDriver", "it always matches containerd's"}, {"containerRuntimeEndpoint", "every node runs containerd"},
	{"port", "the API servers and the firewalls expect 10250"}, {"staticPodPath", "kubeadm writes the control plane's pods there"},
	{"serverTLSBootstrap", "for the whole cluster, use kubernetes.kubeadm.kubelet"},
	{"failCgroupV1", "for the whole cluster, use kubernetes.kubeadm.kubelet"},
}

// kubelet checks the fields of one level. They reach a node as a patch, in which kubeadm would pass over a misspelt one.
func (l *loader) kubelet(at location) {
	if !at.ok() || l.Managed {
		return
	}
	for _, section := range []string{"init", "join"} {
		if l.root.at("kubernetes", "kubeadm", section).entry("patches") != nil {
			at.failKey("kubelet is applied as a patch, and kubernetes.kubeadm.%s names a folder of patches of its own: put these fields there", section)
		}
	}
	for _, field := range clusterWide {
		forbidOwned(at, field[0], field[1])
	}
	var known []string
	for f := range reflect.TypeFor[kubeletv1.KubeletConfiguration]().Fields() {
		if name, _, _ := strings.Cut(f.Tag.Get("json"), ","); name != "" {
			known = append(known, name)
		}
	}
	for _, field := range at.each() {
		text, _ := json.Marshal(map[string]any{field.name: freeForm(field)}) // It came from YAML's own types.
		var settings kubeletv1.KubeletConfiguration
		decoder := json.NewDecoder(strings.NewReader(string(text)))
		decoder.DisallowUnknownFields()
		err := decoder.Decode(&settings)
		mismatch, wrongType := errors.AsType[*json.UnmarshalTypeError](err)
		switch meant := Meant(field.name, known); {
		case field.name == "apiVersion" || field.name == "kind":
		case meant == "":
			field.failKey("KubeletConfiguration has no field %s", quoted(field.name))
		case meant != field.name:
			field.failKey("KubeletConfiguration has no field %s; did you mean %q?", quoted(field.name), meant)
		case wrongType:
			field.failKey("%s has a value of the wrong type: KubeletConfiguration takes the type %s there", mismatch.Field, mismatch.Type.Kind())
		case err != nil:
			field.failKey("%s has a key or a value that KubeletConfiguration does not take", field.name)
		case settings.MaxPods < 0:
			field.failKey("maxPods cannot be negative")
		case settings.MaxPods > mostPods:
			field.failKey("maxPods can be at most %d, since each node has a /%d for its pods", mostPods, nodeBlockBits)
		}
	}
}
