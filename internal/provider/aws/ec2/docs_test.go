package ec2

import (
	"encoding/json"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"testing"

	v1 "github.com/strake-k8s/strake/api/v1"
	"github.com/strake-k8s/strake/internal/testenv"
)

// The simulator shows that the policy suffices for what the tests do. This shows it for every call, and the reverse.
func TestThePolicyHasTheCallsInTheCodeAndNoMore(t *testing.T) {
	// These are asked for on behalf of other calls.
	calls := map[string]bool{
		"iam:PassRole": true, "iam:CreateServiceLinkedRole": true,
		"ec2:DescribeAccountAttributes": true, "ec2:GetSecurityGroupsForVpc": true,
	}
	// This one is made without the SDK.
	calls["pricing:GetProducts"] = true
	for _, pattern := range []string{"*.go", "../*.go", "../vpc/*.go", "../role/*.go"} {
		for _, path := range must(filepath.Glob(pattern)) {
			for _, call := range regexp.MustCompile(`\b(ec2|elb|classic|iam)\.(\w+)Input\b`).FindAllStringSubmatch(read(t, path), -1) {
				if !strings.HasSuffix(path, "_test.go") {
					calls[strings.NewReplacer("elb", balancing, "classic", balancing).Replace(call[1])+":"+call[2]] = true
				}
			}
		}
	}
	var document struct{ Statement []struct{ Action []string } }
	testenv.Must(t, json.Unmarshal([]byte(policy(t)), &document))
	allowed := map[string]bool{}
	for _, statement := range document.Statement {
		for _, action := range statement.Action {
			allowed[action] = true
		}
	}
	equal(t, allowed, calls)
}

// has reports whether a type of the file has the field at a path.
func has(typ reflect.Type, path string) bool {
	key, rest, deeper := strings.Cut(path, ".")
	if typ.Kind() == reflect.Pointer {
		typ = typ.Elem()
	}
	if typ.Kind() == reflect.Map {
		return key == "*" && has(typ.Elem(), rest)
	}
	if typ.Kind() != reflect.Struct {
		return false
	}
	for _, field := range reflect.VisibleFields(typ) {
		if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); name == key && (!deeper || has(field.Type, rest)) {
			return true
		}
	}
	return false
}

// mappings returns what the manual says of each field of the provisioning system, by SCHEMA.FIELD.
func mappings(t *testing.T) map[string]string {
	_, section, _ := strings.Cut(manual(t), "## Coming from provisioning")
	said := map[string]string{}
	var schemas []string
	for line := range strings.Lines(section) {
		if heading, ok := strings.CutPrefix(line, "### "); ok {
			schemas = strings.Split(strings.TrimSpace(heading), " and ")
		} else if cells := strings.Split(line, " | "); strings.HasPrefix(line, "| `") {
			for _, field := range quoted(cells[0]) {
				for _, schema := range schemas {
					said[schema+"."+field] = cells[1]
				}
			}
		}
	}
	return said
}

func quoted(text string) (words []string) {
	for _, match := range regexp.MustCompile("`([^`]+)`").FindAllStringSubmatch(text, -1) {
		words = append(words, match[1])
	}
	return words
}

func TestTheManualMapsToFieldsThatExist(t *testing.T) {
	for field, text := range mappings(t) {
		if reason, retired := strings.CutPrefix(text, "Retired: "); retired && len(reason) < 20 || !retired && len(quoted(text)) == 0 {
			t.Errorf("%s is neither mapped nor retired with a reason", field)
		}
		for _, path := range quoted(text) {
			if !has(reflect.TypeFor[v1.Cluster](), path) && !has(reflect.TypeFor[v1.Pool](), path) && !has(reflect.TypeFor[v1.Node](), path) {
				t.Errorf("%s is mapped to %s, which the file does not have", field, path)
			}
		}
	}
}

func TestEveryFieldOfTheSourceIsInTheManual(t *testing.T) {
	said, fields := mappings(t), 0
	var schema string
	for line := range strings.Lines(read(t, testenv.Shared(t, "sources/provisioning-aws.txt"))) {
		first, _, isRow := strings.Cut(line, "\t")
		switch words := strings.Fields(first); {
		case !isRow && len(words) == 1 && words[0] != "Attributes":
			schema = words[0]
		case isRow && !strings.HasPrefix(line, "name\ttype"):
			if fields++; said[schema+"."+words[0]] == "" {
				t.Errorf("%s.%s is not in the manual", schema, words[0])
			}
		}
	}
	equal(t, fields, 122)
}
