// Package karpenter checks and renders Karpenter's node classes and node pools without a cluster, and says what to
// install for them.
package karpenter

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"sigs.k8s.io/yaml"

	v1 "github.com/strake-k8s/strake/api/v1"
	"github.com/strake-k8s/strake/internal/config"
)

// Version is that of the CRDs and of the chart.
const Version = "1.14.1"

// The two kinds that users write.
const (
	NodeClassAPIVersion = "karpenter.k8s.aws/v1"
	NodeClassKind       = "EC2NodeClass"
	NodePoolAPIVersion  = "karpenter.sh/v1"
	NodePoolKind        = "NodePool"
)

// Chart returns the controller's chart. It is the one that the file names, else the one in STRAKE_KARPENTER_CHART,
// else the public one. Each is an oci:// reference or a folder.
func Chart(named string, values v1.Object) v1.Helm {
	helm := v1.Helm{Values: values}
	helm.Chart = cmp.Or(named, os.Getenv("STRAKE_KARPENTER_CHART"), "oci://public.ecr.aws/karpenter/karpenter")
	if strings.HasPrefix(helm.Chart, "oci://") {
		helm.Version = Version
	}
	return helm
}

// Defaults are what a node class gets where it says nothing.
type Defaults struct {
	// Role is left out of a class that has an instanceProfile.
	Role string
	// Subnets and SecurityGroups are selector terms.
	Subnets, SecurityGroups []map[string]any
	// Tags go under the class's own.
	Tags map[string]string
	// Existing are the specs of the classes that the cluster has, by name.
	Existing map[string]v1.Object
}

// encrypt returns a class's block device mappings with each volume encrypted that does not say otherwise. Karpenter does
// that only for its own default mappings. A device that the class has already without the setting stays as it is, since
// any change would replace the class's nodes.
func encrypt(mappings []any, existing v1.Object) []any {
	had, _ := existing["blockDeviceMappings"].([]any)
	mappings = slices.Clone(mappings)
	for i, mapping := range mappings {
		ebs, isVolume := value(mapping, "ebs").(map[string]any)
		if !isVolume || ebs["encrypted"] != nil || slices.ContainsFunc(had, func(old any) bool {
			return text(old, "deviceName") == text(mapping, "deviceName") && value(old, "ebs", "encrypted") == nil
		}) {
			continue
		}
		filled := maps.Clone(mapping.(map[string]any))
		ebs = maps.Clone(ebs)
		ebs["encrypted"] = true
		filled["ebs"], mappings[i] = ebs, filled
	}
	return mappings
}

func (d Defaults) fill(name string, written v1.Object) map[string]any {
	spec := map[string]any{}
	maps.Copy(spec, written)
	if spec["role"] == nil && spec["instanceProfile"] == nil {
		spec["role"] = d.Role
	}
	for key, terms := range map[string][]map[string]any{
		"subnetSelectorTerms": d.Subnets, "securityGroupSelectorTerms": d.SecurityGroups,
	} {
		if spec[key] == nil {
			list := make([]any, len(terms))
			for i, term := range terms {
				list[i] = term
			}
			spec[key] = list
		}
	}
	if mappings, isList := spec["blockDeviceMappings"].([]any); isList {
		spec["blockDeviceMappings"] = encrypt(mappings, d.Existing[name])
	}
	if own, isMap := spec["tags"].(map[string]any); len(d.Tags) > 0 && (isMap || spec["tags"] == nil) {
		tags := map[string]any{}
		for key, value := range d.Tags {
			tags[key] = value
		}
		maps.Copy(tags, own)
		spec["tags"] = tags
	}
	return spec
}

// Objects returns a file's node classes and then its node pools, each in the order of their names. They share their
// inner values with the file.
func Objects(k v1.Karpenter, defaults Defaults) []map[string]any {
	var objects []map[string]any
	for _, name := range slices.Sorted(maps.Keys(k.NodeClasses)) {
		objects = append(objects, object(NodeClassAPIVersion, NodeClassKind, name, defaults.fill(name, k.NodeClasses[name])))
	}
	for _, name := range slices.Sorted(maps.Keys(k.NodePools)) {
		objects = append(objects, object(NodePoolAPIVersion, NodePoolKind, name, k.NodePools[name]))
	}
	return objects
}

func object(apiVersion, kind, name string, spec map[string]any) map[string]any {
	return map[string]any{"apiVersion": apiVersion, "kind": kind, "metadata": map[string]any{"name": name}, "spec": spec}
}

// Render returns objects as YAML documents, with all that they hold and none of the CRDs' defaults.
func Render(objects []map[string]any) ([]byte, error) {
	documents := make([][]byte, len(objects))
	for i, o := range objects {
		var err error
		if documents[i], err = yaml.Marshal(o); err != nil {
			return nil, err
		}
	}
	return bytes.Join(documents, []byte("---\n")), nil
}

// Check returns what is wrong with a file's node classes and pools. Paths start at nodeClasses or nodePools.
func Check(k v1.Karpenter, defaults Defaults) []config.Problem {
	var problems []config.Problem
	for _, o := range Objects(k, defaults) {
		at := []string{"nodeClasses", text(o, "metadata", "name")}
		if o["kind"] == NodePoolKind {
			at[0] = "nodePools"
			problems = append(problems, checkReference(o, at, k.NodeClasses)...)
		}
		for _, m := range CheckObject(o) {
			problem := config.Problem{Path: at, Message: m.Message}
			if len(m.Path) > 0 && m.Path[0] == "spec" {
				problem.Path = slices.Concat(at, m.Path[1:])
			}
			problems = append(problems, problem)
		}
	}
	return problems
}

// checkReference finds a pool that the API server would accept and that would never launch a node. A file with no
// classes has them from elsewhere.
func checkReference(pool map[string]any, at []string, classes map[string]v1.Object) []config.Problem {
	path := []string{"spec", "template", "spec", "nodeClassRef", "name"}
	name := text(pool, path...)
	if _, found := classes[name]; found || name == "" || len(classes) == 0 {
		return nil
	}
	return []config.Problem{{
		Path:    slices.Concat(at, path[1:]),
		Message: fmt.Sprintf("there is no node class %.80q: nodeClasses has %s", name, strings.Join(slices.Sorted(maps.Keys(classes)), ", ")),
	}}
}
