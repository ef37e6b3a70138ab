package config

import (
	"bytes"
	"reflect"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"

	v1 "github.com/strake-k8s/strake/api/v1"
	"github.com/strake-k8s/strake/internal/config/document"
	"github.com/strake-k8s/strake/internal/secret"
)

// Render returns a valid file as YAML, with its includes and values files merged and its paths relative to itself. A
// secret stays the $env or $file that it was written as, and a written value that looks like one is masked.
func Render(path string, data []byte, providers []Rules) ([]byte, error) {
	l, err := loadAll(path, data, providers)
	if err != nil {
		return nil, err
	}
	var out bytes.Buffer
	encoder := yaml.NewEncoder(&out)
	encoder.SetIndent(2)
	if err := encoder.Encode(l.render(l.root.value, place{holds: reflect.TypeFor[v1.Cluster]()}, false)); err != nil {
		return nil, err
	}
	err = encoder.Close()
	return out.Bytes(), err
}

// render takes hidden for a value that a name above or beside it calls a secret.
func (l *loader) render(v *document.Value, at place, hidden bool) *yaml.Node {
	if ref, ok := l.report.references[v]; ok {
		return &yaml.Node{Kind: yaml.MappingNode, Style: yaml.FlowStyle, Content: []*yaml.Node{textNode(ref.written.Key), textNode(ref.written.Value.Text)}}
	}
	switch v.Kind {
	case document.Map:
		return l.renderMap(v, at, hidden)
	case document.List:
		list := &yaml.Node{Kind: yaml.SequenceNode}
		for _, item := range v.Items {
			list.Content = append(list.Content, l.render(item, at.below(document.Item), hidden))
		}
		return list
	case document.Null:
		return &yaml.Node{Kind: yaml.ScalarNode, Value: "null"}
	}
	if shown := shownText(v.Text, at.private, hidden); shown != v.Text || v.Kind == document.String {
		return textNode(shown)
	}
	return &yaml.Node{Kind: yaml.ScalarNode, Value: v.Text}
}

func (l *loader) renderMap(v *document.Value, at place, hidden bool) *yaml.Node {
	m := &yaml.Node{Kind: yaml.MappingNode}
	for _, entry := range v.Entries {
		if at.holds == reflect.TypeFor[v1.Helm]() && entry.Key == "valuesFiles" {
			continue
		}
		below, name := at.below(entry.Key), entry.Key
		// Variables and flags are lists of a name and a value.
		if beside := v.Entry("name"); name == "value" && beside != nil {
			name = beside.Value.Text
		}
		m.Content = append(m.Content, textNode(entry.Key), l.render(entry.Value, below, below.private && (hidden || secret.Named(name))))
	}
	return m
}

func textNode(text string) *yaml.Node {
	return &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: text}
}

var (
	// namedValue matches a name that is followed by its value, in a script, a flag or another program's settings.
	namedValue = regexp.MustCompile(`([\w-]+)["']?(?: *=|: )|--([\w-]+) `)
	loginInURL = regexp.MustCompile(`^([a-z][a-z0-9+.-]*://)(?:[^/?#]*(@))?([^?#]*)(\?[^#]*)?(#sha256=\w+)?$`)
)

// shownText masks a written value that looks like a secret. private says that its field is meant for free text.
func shownText(text string, private, hidden bool) string {
	if text == "" || secret.IsSwitch(text) {
		return text
	}
	if part := loginInURL.FindStringSubmatch(text); part != nil && !hidden && (!private || !secret.Random(part[3])) && !hasControl(text) {
		login, query := strings.Repeat(secret.Mask+"@", len(part[2])), strings.Repeat("?"+secret.Mask, min(len(part[4]), 1))
		if !strings.Contains(part[3], "@") {
			return part[1] + login + part[3] + query + part[5]
		}
	}
	if hidden || secret.Shaped(text) {
		return secret.Mask
	}
	if !private {
		return text
	}
	for _, found := range namedValue.FindAllStringSubmatch(text, -1) {
		if secret.Named(found[1] + found[2]) {
			return secret.Mask
		}
	}
	if secret.Random(text) {
		return secret.Mask
	}
	return text
}
