package main

import (
	"bytes"
	"fmt"
	"reflect"
	"slices"
	"strings"

	v1 "github.com/strake-k8s/strake/api/v1"
)

const preface = `# Fields

<!-- Generated from the comments in api/v1 by "go generate ./internal/config". Do not edit. -->

Every field of the cluster file, starting at its top level. [The cluster file](file.md) has the rules for inheritance,
names, sizes and paths. ` + "`strake schema`" + ` prints the same fields as a JSON Schema.
`

// page is the field reference, with one section for each struct in the order in which they are first met.
type page struct {
	bytes.Buffer

	comments map[string]string
	sections []reflect.Type
}

func reference(comments map[string]string) ([]byte, error) {
	p := &page{comments: comments, sections: []reflect.Type{reflect.TypeFor[v1.Cluster]()}}
	p.WriteString(preface)
	// Writing a section adds those that it links to.
	for done := 0; done < len(p.sections); {
		if err := p.section(p.sections[done]); err != nil {
			return nil, err
		}
		done++
	}
	return p.Bytes(), nil
}

func (p *page) section(t reflect.Type) error {
	name := t.PkgPath() + "." + t.Name()
	fmt.Fprintf(p, "\n## %s\n\n%s\n", t.Name(), p.comments[name])
	var rows, embedded []string
	for f := range t.Fields() {
		if f.Anonymous {
			embedded = append(embedded, p.typeName(f.Type))
			continue
		}
		comment := p.comments[name+"."+f.Name]
		if comment == "" {
			return fmt.Errorf("v1.%s.%s has no comment to document it", t.Name(), f.Name)
		}
		key, _, optional := strings.Cut(f.Tag.Get("json"), ",omit")
		if !optional {
			comment = "Required. " + comment
		}
		rows = append(rows, fmt.Sprintf("| `%s` | %s | %s |\n", key, p.typeName(f.Type), strings.ReplaceAll(comment, "|", `\|`)))
	}
	if len(rows) > 0 {
		p.WriteString("\n| Field | Type | Meaning |\n| --- | --- | --- |\n" + strings.Join(rows, ""))
	}
	for _, link := range embedded {
		fmt.Fprintf(p, "\nIt also takes every field of %s.\n", link)
	}
	return nil
}

func (p *page) typeName(t reflect.Type) string {
	if t.Kind() == reflect.Pointer {
		return p.typeName(t.Elem())
	}
	if enum, ok := reflect.Zero(t).Interface().(v1.Enum); ok {
		return "`" + strings.Join(enum.Options(), "`, `") + "`"
	}
	switch t {
	case reflect.TypeFor[v1.Object]():
		return "free-form map"
	case reflect.TypeFor[v1.Quantity]():
		return "quantity"
	case reflect.TypeFor[v1.Duration]():
		return "duration"
	}
	switch t.Kind() {
	case reflect.Struct:
		if !slices.Contains(p.sections, t) {
			p.sections = append(p.sections, t)
		}
		return fmt.Sprintf("[%s](#%s)", t.Name(), strings.ToLower(t.Name()))
	case reflect.Map:
		return "map of " + p.typeName(t.Elem())
	case reflect.Slice:
		return "list of " + p.typeName(t.Elem())
	case reflect.Bool:
		return "boolean"
	case reflect.Int:
		return "integer"
	default:
		return "text"
	}
}
