package main

import (
	"encoding/json"
	"reflect"
	"strings"

	"github.com/invopop/jsonschema"

	v1 "github.com/strake-k8s/strake/api/v1"
)

func newReflector() (*jsonschema.Reflector, error) {
	r := &jsonschema.Reflector{Anonymous: true, ExpandedStruct: true, Mapper: scalar}
	if err := r.AddGoComments("github.com/strake-k8s/strake", "api/v1", jsonschema.WithFullComment()); err != nil {
		return nil, err
	}
	for name, comment := range r.CommentMap {
		r.CommentMap[name] = strings.Join(strings.Fields(comment), " ")
	}
	return r, nil
}

func types(names ...string) *jsonschema.Schema {
	return &jsonschema.Schema{Extras: map[string]any{"type": names}}
}

func scalar(t reflect.Type) *jsonschema.Schema {
	if enum, ok := reflect.Zero(t).Interface().(v1.Enum); ok {
		s := &jsonschema.Schema{Type: "string"}
		for _, option := range enum.Options() {
			s.Enum = append(s.Enum, option)
		}
		return s
	}
	switch t {
	case reflect.TypeFor[v1.Object]():
		return &jsonschema.Schema{Type: "object"}
	case reflect.TypeFor[v1.Duration]():
		return &jsonschema.Schema{Type: "string"}
	case reflect.TypeFor[v1.Quantity](), reflect.TypeFor[v1.Ports]():
		return types("string", "number")
	case reflect.TypeFor[string]():
		// Text is read as written, whatever YAML would take it for.
		return types("string", "number", "boolean")
	}
	return nil
}

func schema(r *jsonschema.Reflector) ([]byte, error) {
	s := r.Reflect(&v1.Cluster{})
	s.Title = "Strake cluster file"
	for key, value := range map[string]string{"apiVersion": v1.APIVersion, "kind": v1.Kind} {
		property := s.Properties.Value(key)
		property.Type, property.Extras, property.Enum = "string", nil, []any{value}
	}

	provider := s.Definitions["Provider"]
	provider.MinProperties, provider.MaxProperties = new(uint64(1)), new(uint64(1))
	// These sections may be written as a key with no value.
	bare := []string{"Node"}
	for pair := provider.Properties.Oldest(); pair != nil; pair = pair.Next() {
		bare = append(bare, strings.TrimPrefix(pair.Value.Ref, "#/$defs/"))
	}
	for _, name := range bare {
		s.Definitions[name].Type, s.Definitions[name].Extras = "", types("object", "null").Extras
	}

	balancer := s.Definitions["ServiceLoadBalancer"]
	balancer.Type, balancer.Extras = "", types("object", "boolean", "null").Extras
	allowSecrets(s)
	allowIncludes(s)
	encoded, err := json.MarshalIndent(s, "", "  ")
	return append(encoded, '\n'), err
}
