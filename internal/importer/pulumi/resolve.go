package pulumi

import (
	"slices"
	"strings"

	"github.com/strake-k8s/strake/internal/config/document"
	"github.com/strake-k8s/strake/internal/importer"
)

// providerSettings are the keys of the configuration that hold for the cluster without being referred to.
var providerSettings = []string{"aws:region", "aws:profile", "aws:defaultTags"}

// resolve returns the project's files with references replaced by their values. A variable or a setting is thus
// accounted for where it is used, and stays in its own place only if nothing refers to it.
func (e *evaluator) resolve() ([]*importer.Field, error) {
	var trees []*document.Value
	for _, file := range e.files {
		e.file = file.path
		tree := lowered(file.root)
		replace(tree, "resources", func(entry *document.Entry) *document.Value { return e.resource(entry.Value) })
		trees = append(trees, tree)
	}
	var roots []*importer.Field
	for i, tree := range trees {
		e.file = e.files[i].path
		replace(tree, "resources", func(entry *document.Entry) *document.Value {
			if e.used[entry.Key] && part(part(entry.Value, "get"), "id") != nil {
				return nil
			}
			return entry.Value
		})
		for _, section := range []string{"variables", "configuration", "config"} {
			replace(tree, section, e.unused)
		}
		for _, entry := range tree.Entries {
			if entry.Key == "template" {
				entry.Value = lowered(entry.Value)
				replace(entry.Value, "config", e.unused)
			}
		}
		if e.err != nil {
			return nil, e.err
		}
		root, err := e.im.Track(e.file, tree)
		if err != nil {
			return nil, err
		}
		roots = append(roots, root)
	}
	return roots, nil
}

// lowered copies a map of Pulumi's own keys, which may be in any case.
func lowered(v *document.Value) *document.Value {
	out := &document.Value{Position: v.Position, Kind: v.Kind, Text: v.Text, Items: v.Items}
	for _, entry := range v.Entries {
		out.Entries = append(out.Entries, &document.Entry{Position: entry.Position, Key: strings.ToLower(entry.Key), Value: entry.Value})
	}
	return out
}

// replace gives each entry of a section a new value, and drops it for nil. A section that is emptied goes too.
func replace(tree *document.Value, section string, with func(*document.Entry) *document.Value) {
	i := slices.IndexFunc(tree.Entries, func(entry *document.Entry) bool { return entry.Key == section && len(entry.Value.Entries) > 0 })
	if i < 0 {
		return
	}
	old := tree.Entries[i].Value
	made := &document.Value{Position: old.Position, Kind: document.Map}
	for _, entry := range old.Entries {
		if value := with(entry); value != nil {
			made.Entries = append(made.Entries, &document.Entry{Position: entry.Position, Key: entry.Key, Value: value})
		}
	}
	if tree.Entries[i].Value = made; len(made.Entries) == 0 {
		tree.Entries = slices.Delete(tree.Entries, i, i+1)
	}
}

// resource works out the inputs of a resource, if it is of a kind that can be a part of the cluster.
func (e *evaluator) resource(v *document.Value) *document.Value {
	out := lowered(v)
	if !slices.Contains(knownKinds, kindOf(textOf(part(v, "type")))) {
		return out
	}
	for _, entry := range out.Entries {
		switch entry.Key {
		case "properties":
			entry.Value = e.evaluate(entry.Value, scope{})
		case "options":
			entry.Value = lowered(e.evaluate(entry.Value, scope{}))
		}
	}
	return out
}

func (e *evaluator) unused(entry *document.Entry) *document.Value {
	switch name := e.plainName(entry.Key); {
	case slices.Contains(providerSettings, name):
		return e.setting(name, entry.Position)
	case e.used[name]:
		return nil
	}
	return e.unknown(entry.Position, "no part of the cluster refers to it")
}
