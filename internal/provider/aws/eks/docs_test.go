package eks

import (
	"encoding/json"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	v1 "github.com/strake-k8s/strake/api/v1"
	"github.com/strake-k8s/strake/internal/testenv"
)

var code = regexp.MustCompile("`([^`]+)`")

// mapping returns what the page says of each name, by each word of the heading above it.
func mapping(t *testing.T) map[string]map[string]string {
	_, page, _ := strings.Cut(read(t, "../../../../docs/eks.md"), "## From @pulumi/eks")
	tables := map[string]map[string]string{}
	for _, section := range strings.Split(page, "\n### ")[1:] {
		heading, body, _ := strings.Cut(section, "\n")
		rows := map[string]string{}
		for line := range strings.Lines(body) {
			if cells := strings.Split(line, "|"); len(cells) == 4 {
				for _, name := range code.FindAllStringSubmatch(cells[1], -1) {
					rows[name[1]] = strings.TrimSpace(cells[2])
				}
			}
		}
		for name := range strings.SplitSeq(heading, ", ") {
			tables[name] = rows
		}
	}
	return tables
}

// has reports whether a type has a path of JSON names, in which any name stands for a key of a map.
func has(t reflect.Type, path []string) bool {
	switch {
	case len(path) == 0:
		return true
	case t.Kind() == reflect.Pointer:
		return has(t.Elem(), path)
	case t.Kind() == reflect.Map:
		return has(t.Elem(), path[1:])
	}
	return t.Kind() == reflect.Struct && slices.ContainsFunc(reflect.VisibleFields(t), func(f reflect.StructField) bool {
		name, _, _ := strings.Cut(f.Tag.Get("json"), ",")
		return name == path[0] && has(f.Type, path[1:])
	})
}

func TestTheMappingNamesOnlyFieldsThatExist(t *testing.T) {
	expand := strings.NewReplacer("~", "provider.eks", "POOL", "pools.NAME")
	for table, rows := range mapping(t) {
		for name, ours := range rows {
			spans := code.FindAllStringSubmatch(ours, -1)
			if len(spans) == 0 && !strings.HasPrefix(ours, "Replaced: ") {
				t.Errorf("%s.%s is neither mapped nor replaced", table, name)
			}
			for _, span := range spans {
				root, path := reflect.TypeFor[v1.Cluster](), strings.Split(expand.Replace(span[1]), ".")
				if path[0] == "outputs" {
					root, path = reflect.TypeFor[outputs](), path[1:]
				}
				if !strings.HasPrefix(span[1], "strake ") && !has(root, path) {
					t.Errorf("%s.%s is mapped to %s, which does not exist", table, name, span[1])
				}
			}
		}
	}
}

func TestTheMappingCoversPulumisSchema(t *testing.T) {
	type object struct{ Properties, InputProperties map[string]json.RawMessage }
	var schema struct {
		Resources, Types map[string]object
		Functions        map[string]struct{ Inputs, Outputs object }
	}
	testenv.Must(t, json.Unmarshal([]byte(read(t, filepath.Join(testenv.Shared(t, "data/pulumi-eks"), "schema.json"))), &schema))
	tables, count := mapping(t), 0
	demand := func(token, table string, names map[string]json.RawMessage) {
		for name := range names {
			if count++; name != "__self__" && tables[table][name] == "" {
				t.Errorf("the table %s lacks %s of %s", table, name, token)
			}
		}
	}
	short := func(token string) string { return token[strings.LastIndexAny(token, ":/")+1:] }
	for token, r := range schema.Resources {
		demand(token, short(token), r.InputProperties)
		demand(token, "Outputs", r.Properties)
	}
	for token, r := range schema.Types {
		if strings.HasSuffix(token, "Data") {
			demand(token, "Outputs", r.Properties)
		} else {
			demand(token, short(token), r.Properties)
		}
	}
	for token, f := range schema.Functions {
		demand(token, short(token), f.Inputs.Properties)
		demand(token, "Outputs", f.Outputs.Properties)
	}
	if count < 250 {
		t.Errorf("the schema has only %d names", count)
	}
}

// The source is a diff of the schema, in which each input and output that it shows opens an object.
func TestTheMappingCoversTheSourceDocument(t *testing.T) {
	source := read(t, filepath.Join(testenv.Shared(t, "sources"), "pulumi-eks.txt"))
	structure := strings.Fields("language csharp packageReferences go java dependencies python requires config types properties inputProperties items")
	known := map[string]bool{}
	for _, rows := range mapping(t) {
		for name := range rows {
			known[name] = true
		}
	}
	names := regexp.MustCompile(`"(\w+)": \{`).FindAllStringSubmatch(source, -1)
	for _, name := range names {
		if !known[name[1]] && !slices.Contains(structure, name[1]) {
			t.Errorf("the page lacks %s", name[1])
		}
	}
	if len(names) < 50 {
		t.Errorf("the source has only %d names", len(names))
	}
}
