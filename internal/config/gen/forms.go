package main

import (
	"reflect"
	"strings"

	"github.com/invopop/jsonschema"

	v1 "github.com/strake-k8s/strake/api/v1"
	"github.com/strake-k8s/strake/internal/config"
)

const definitions = "#/$defs/"

// allowSecrets lets $env and $file stand for the text in each field that takes a secret.
func allowSecrets(root *jsonschema.Schema) {
	one := new(uint64(1))
	secret := &jsonschema.Schema{
		Type: "object", Description: "A secret, from a variable of the environment or from a file.",
		Properties: jsonschema.NewProperties(), AdditionalProperties: jsonschema.FalseSchema, MinProperties: one, MaxProperties: one,
	}
	secret.Properties.Set("$env", &jsonschema.Schema{Type: "string", Description: "The variable's name."})
	secret.Properties.Set("$file", &jsonschema.Schema{Type: "string", Description: "The file's path."})
	root.Definitions["Secret"] = secret

	seen := map[reflect.Type]bool{}
	var visit func(reflect.Type)
	visit = func(t reflect.Type) {
		if kind := t.Kind(); kind == reflect.Pointer || kind == reflect.Slice || kind == reflect.Map {
			visit(t.Elem())
		}
		if t.Kind() != reflect.Struct || seen[t] {
			return
		}
		seen[t] = true
		for _, f := range reflect.VisibleFields(t) {
			if key, _, _ := strings.Cut(f.Tag.Get("json"), ","); config.TakesSecret(t, f) {
				allowSecret(root.Definitions[t.Name()].Properties.Value(key))
			}
			if !f.Anonymous {
				visit(f.Type)
			}
		}
	}
	visit(reflect.TypeFor[v1.Cluster]())
}

// allowSecret changes the text in a field, however deep in lists and maps. A free-form map takes anything already.
func allowSecret(s *jsonschema.Schema) {
	switch {
	case s.Items != nil:
		allowSecret(s.Items)
	case s.AdditionalProperties != nil:
		allowSecret(s.AdditionalProperties)
	case s.Extras != nil:
		s.AnyOf, s.Extras = []*jsonschema.Schema{{Extras: s.Extras}, {Ref: definitions + "Secret"}}, nil
	}
}

// allowIncludes requires fields only of a file that includes no other, which could supply them.
func allowIncludes(root *jsonschema.Schema) {
	root.If, root.Else = &jsonschema.Schema{Required: []string{"include"}}, requirements(root, root.Definitions)
	root.Required = nil
	for _, s := range root.Definitions {
		s.Required = nil
	}
}

// requirements returns a schema of nothing but the required fields in another, or nil if it has none.
func requirements(s *jsonschema.Schema, all jsonschema.Definitions) *jsonschema.Schema {
	if s == nil {
		return nil
	}
	if s.Ref != "" {
		s = all[strings.TrimPrefix(s.Ref, definitions)]
	}
	only := &jsonschema.Schema{Required: s.Required, Items: requirements(s.Items, all), AdditionalProperties: requirements(s.AdditionalProperties, all)}
	for pair := s.Properties.Oldest(); pair != nil; pair = pair.Next() {
		if inner := requirements(pair.Value, all); inner != nil {
			if only.Properties == nil {
				only.Properties = jsonschema.NewProperties()
			}
			only.Properties.Set(pair.Key, inner)
		}
	}
	if len(only.Required) == 0 && only.Items == nil && only.AdditionalProperties == nil && only.Properties == nil {
		return nil
	}
	return only
}
