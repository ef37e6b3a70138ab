package drift

import (
	"cmp"
	"encoding/json"
	"maps"
	"regexp"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/strake-k8s/strake/internal/engine"
)

// Field is one value that differs.
type Field struct {
	engine.Field
	// Private says that its values may be secrets, and have to be masked.
	Private bool
}

// passedOn matches the paths of free text that is handed to a program.
var passedOn = regexp.MustCompile(`\.(args|command|env|annotations|httpHeaders|lifecycle|path)\b`)

// differences lists what changes on the way from live to next, which is its merge with wanted.
func differences(wanted, live, next *unstructured.Unstructured) (fields []Field) {
	for _, f := range engine.DifferMaps("", content(live), content(next)) {
		fields = append(fields, Field{Field: f, Private: passedOn.MatchString(f.Path)})
	}
	have, want := child(live.Object, "data"), child(next.Object, "data")
	for _, key := range slices.Sorted(maps.Keys(want)) {
		from, _ := have[key].(string)
		to, _ := want[key].(string)
		switch {
		case from == to || key == savedCorefileKey:
		case key == corefileKey:
			kubeadms, _ := child(wanted.Object, "data")[key].(string)
			_, problem := repairCorefile(from, kubeadms)
			fields = append(fields, Field{Field: engine.Field{Path: "data." + key, From: "(" + problem + ")", To: "(repaired)"}})
		default:
			fields = append(fields, documentDifferences(key, from, to)...)
		}
	}
	return fields
}

// content flattens all of an object that is compared, but for a ConfigMap's data.
func content(o *unstructured.Unstructured) flat {
	rest, metadata := maps.Clone(o.Object), child(o.Object, "metadata")
	rest["metadata"] = mapping{"labels": metadata["labels"], "annotations": metadata["annotations"]}
	rest["status"], rest["data"] = nil, nil
	values := flat{}
	for key, value := range rest {
		values.add(key, value)
	}
	return values
}

// sections are the names that the file has for the documents in kubeadm's ConfigMaps.
var sections = map[string]string{"ClusterConfiguration": "cluster", "kubelet": "kubelet", "config.conf": "kubeProxy"}

// documentDifferences compares one key of a ConfigMap, field by field if both sides are YAML.
func documentDifferences(key, from, to string) (fields []Field) {
	var before, after mapping
	have, want := flat{"data." + key: from}, flat{"data." + key: to}
	if yaml.Unmarshal([]byte(from), &before) == nil && yaml.Unmarshal([]byte(to), &after) == nil && before["kind"] == after["kind"] {
		have, want = flat{}, flat{}
		have.add(cmp.Or(sections[key], "data."+key), before)
		want.add(cmp.Or(sections[key], "data."+key), after)
	}
	for _, f := range engine.DifferMaps("", have, want) {
		fields = append(fields, Field{Field: f, Private: true})
	}
	return fields
}

// flat has values by their dotted paths, in which an item of a list goes by its name, as in a plan's other settings.
type flat map[string]string

func (f flat) add(path string, value any) {
	switch value := value.(type) {
	case nil:
	case mapping:
		for key, inner := range value {
			f.add(path+"."+key, inner)
		}
	case []any:
		f.addList(path, value)
	case string:
		f.set(path, cmp.Or(value, `""`))
	default:
		f.set(path, encode(value))
	}
}

func (f flat) addList(path string, list []any) {
	if slices.ContainsFunc(list, func(item any) bool { m, _ := item.(mapping); _, named := m["name"].(string); return !named }) {
		f.set(path, encode(list))
		return
	}
	for _, item := range list {
		rest := maps.Clone(item.(mapping))
		at := path + "." + rest["name"].(string)
		switch delete(rest, "name"); {
		case len(rest) == 0:
			f.set(at, "{}")
		case len(rest) == 1 && rest["value"] != nil:
			f.add(at, rest["value"])
		default:
			f.add(at, rest)
		}
	}
}

// set keeps each value of a flag that is given twice.
func (f flat) set(path, text string) {
	if earlier, repeated := f[path]; repeated {
		text = earlier + ", " + text
	}
	f[path] = text
}

func encode(value any) string {
	// All values came out of YAML or JSON, so they go back into it.
	data, _ := json.Marshal(value)
	return string(data)
}
