package karpenter

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/defaulting"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/listtype"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/objectmeta"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/pruning"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/validation"
	metavalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/validation/field"
	celconfig "k8s.io/apiserver/pkg/apis/cel"

	"github.com/strake-k8s/strake/internal/config"
)

// Mistake is one reason for which an API server would refuse an object.
type Mistake struct {
	// Path has keys, and indexes into lists. Its end may be a key that is missing.
	Path    []string
	Message string
	// InKey is set where the last key is wrong, and not its value.
	InKey bool
}

// CheckObject takes an EC2NodeClass or a NodePool through the steps that an API server does when it is created with
// strict field validation. It leaves the object as it is.
func CheckObject(written map[string]any) []Mistake {
	var o map[string]any
	encoded, err := json.Marshal(written)
	if err == nil {
		err = json.Unmarshal(encoded, &o)
	}
	if err != nil {
		return []Mistake{{Message: err.Error()}}
	}
	kind := text(o, "kind")
	compiled := definitions[kind]
	if compiled == nil {
		return []Mistake{{Path: []string{"kind"}, Message: "kind must be EC2NodeClass or NodePool" +
			suggestion(kind, slices.Sorted(maps.Keys(definitions)))}}
	}
	d := compiled()
	if o["apiVersion"] != d.apiVersion {
		return []Mistake{{Path: []string{"apiVersion"}, Message: fmt.Sprintf("apiVersion must be %s for the kind %s", d.apiVersion, kind)}}
	}

	mistakes := checkMetadata(o)
	unknown, respelt := d.prune(o)
	mistakes = append(mistakes, unknown...)
	defaulting.PruneNonNullableNullsWithoutDefaults(o, d.structure)
	defaulting.Default(o, d.structure)
	delete(o, "status")
	for _, e := range d.validate(o) {
		m := explain(o, e)
		m.Path = respelt.asWritten(m.Path)
		mistakes = append(mistakes, m)
	}
	slices.SortStableFunc(mistakes, func(a, b Mistake) int {
		return cmp.Or(slices.Compare(a.Path, b.Path), cmp.Compare(a.Message, b.Message))
	})
	return slices.CompactFunc(mistakes, func(a, b Mistake) bool { return a.Message == b.Message && slices.Equal(a.Path, b.Path) })
}

func (d definition) validate(o map[string]any) field.ErrorList {
	errs := validation.ValidateCustomResource(nil, o, d.values)
	errs = append(errs, listtype.ValidateListSetsAndMaps(nil, d.structure, o)...)
	// A server skips the rules of an object whose shape is wrong. Here those that can be evaluated are reported too.
	malformed := len(errs) > 0
	broken, _ := d.rules.Validate(context.Background(), nil, d.structure, o, nil, celconfig.RuntimeCELCostBudget)
	for _, e := range broken {
		unevaluated := strings.Contains(e.Detail, "evaluating rule") || strings.Contains(e.Detail, "no such overload")
		if !malformed || !unevaluated {
			errs = append(errs, e)
		}
	}
	return errs
}

// checkMetadata leaves only a name in the metadata, so that nothing is said of it twice.
func checkMetadata(o map[string]any) []Mistake {
	defer func() { o["metadata"] = map[string]any{"name": "checked"} }()
	meta, _, unknown, err := objectmeta.GetObjectMetaWithOptions(o, objectmeta.ObjectMetaOptions{ReturnUnknownFieldPaths: true})
	if err != nil {
		return malformedMetadata(o, err)
	}
	var mistakes []Mistake
	for _, path := range unknown {
		mistakes = append(mistakes, unknownKey(locate(o, path), []string{"annotations", "labels", "name"}))
	}
	meta = cmp.Or(meta, &metav1.ObjectMeta{})
	// The server sets these itself. Both kinds are cluster-wide.
	meta.Namespace, meta.Generation, meta.ManagedFields = "", 1, nil
	if meta.Name == "" && meta.GenerateName != "" {
		meta.Name = "generated"
	}
	for _, e := range metavalidation.ValidateObjectMeta(meta, false, metavalidation.NameIsDNSSubdomain, field.NewPath("metadata")) {
		mistakes = append(mistakes, explain(o, e))
	}
	return mistakes
}

// malformedMetadata finds the values behind a decoding error, which names no map key.
func malformedMetadata(o map[string]any, err error) []Mistake {
	paths := [][]string{{"metadata", "name"}}
	for _, section := range []string{"labels", "annotations"} {
		entries, _ := value(o, "metadata", section).(map[string]any)
		for key := range entries {
			paths = append(paths, []string{"metadata", section, key})
		}
	}
	var mistakes []Mistake
	for _, path := range paths {
		switch value(o, path...).(type) {
		case nil, string:
		default:
			mistakes = append(mistakes, Mistake{Path: path, Message: subject(path) + " must be text: put it in quotes"})
		}
	}
	if mistakes == nil {
		return []Mistake{{Path: []string{"metadata"}, Message: "metadata cannot be read: " + err.Error()}}
	}
	return mistakes
}

// respellings holds the keys that were read as those that they misspell, by the path of what was meant.
type respellings map[string]string

func (r respellings) asWritten(path []string) []string {
	written := slices.Clone(path)
	for i := range path {
		written[i] = cmp.Or(r[strings.Join(path[:i+1], "\n")], path[i])
	}
	return written
}

// prune removes unknown keys. Where it is clear what one misspells, its value moves there, so that the mistakes inside
// it are found too and its absence causes no others.
func (d definition) prune(o map[string]any) ([]Mistake, respellings) {
	var mistakes []Mistake
	respelt := respellings{}
	for again := true; again; {
		again = false
		options := schema.UnknownFieldPathOptions{TrackUnknownFieldPaths: true}
		for _, unknown := range pruning.PruneWithOptions(runtime.DeepCopyJSON(o), d.structure, true, options) {
			path := locate(o, unknown)
			above, key := path[:len(path)-1], path[len(path)-1]
			parent, _ := value(o, above...).(map[string]any)
			known := keysAt(d.structure, above)
			// With no keys to have, it is a map in the place of something else, which the schema reports.
			if len(known) == 0 {
				continue
			}
			mistakes = append(mistakes, unknownKey(respelt.asWritten(path), known))
			if meant := config.Meant(key, known); meant != "" && meant != key && parent[meant] == nil && parent[key] != nil {
				parent[meant], again = parent[key], true
				respelt[strings.Join(slices.Concat(above, []string{meant}), "\n")] = key
			}
			delete(parent, key)
		}
	}
	pruning.Prune(o, d.structure, true)
	return mistakes, respelt
}

func keysAt(s *schema.Structural, path []string) []string {
	for _, key := range path {
		property, found := s.Properties[key]
		switch {
		case found:
			s = &property
		case s.Items != nil:
			s = s.Items
		default:
			return nil
		}
	}
	return slices.Sorted(maps.Keys(s.Properties))
}
