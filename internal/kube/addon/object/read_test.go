package object

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
	"sigs.k8s.io/yaml"
)

func file(t *testing.T, dir, name, content string) string {
	t.Helper()
	path := filepath.Join(dir, name)
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(content), 0o644); err != nil {
		t.Fatal(err)
	}
	return path
}

const (
	yamlA = "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: a\ndata:\n  text: |\n    ü\n    ---\n"
	yamlB = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: b}\n"
	jsonA = `{"apiVersion":"v1","data":{"text":"ü\n---\n"},"kind":"ConfigMap","metadata":{"name":"a"}}`
	jsonB = `{"apiVersion":"v1","kind":"ConfigMap","metadata":{"name":"b"}}`
)

func TestReadTakesFilesAsPeopleSaveThem(t *testing.T) {
	plain := yamlA + "---\n" + yamlB
	wide, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(plain)
	if err != nil {
		t.Fatal(err)
	}
	for name, content := range map[string]string{
		"plain.yaml":    plain,
		"crlf.yaml":     strings.ReplaceAll(plain, "\n", "\r\n"),
		"bom.yaml":      "\ufeff" + plain,
		"utf16.yaml":    wide,
		"empty.yaml":    "---\n---\n# nothing\n--- # a\n" + yamlA + "...\n---\nnull\n---\n" + yamlB + "---\n",
		"json.yaml":     jsonA + "\n---\n" + jsonB,
		"stream.json":   "\ufeff" + jsonA + "\r\n\t" + jsonB + "\r\n",
		"list.JSON":     `{"apiVersion":"v1","kind":"List","items":[` + jsonA + `,{"apiVersion":"v1","kind":"List","items":[` + jsonB + `]}]}`,
		"typed.yaml":    yamlA + "---\n{apiVersion: v1, kind: ConfigMapList, items: [{metadata: {name: b}}]}\n---\n{apiVersion: v1, kind: List, items: []}",
		"exported.yaml": yamlA + "---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: b, uid: x, resourceVersion: '7', creationTimestamp: 2020-01-01T00:00:00Z}}",
	} {
		objects, err := Read(file(t, t.TempDir(), name, content))
		var got []map[string]any
		for _, o := range objects {
			got = append(got, o.Object)
		}
		if encoded, _ := json.Marshal(got); err != nil || string(encoded) != "["+jsonA+","+jsonB+"]" {
			t.Errorf("%s: got %s, %v", name, encoded, err)
		}
	}
}

func TestReadAgreesWithKubectl(t *testing.T) {
	const manifest = `apiVersion: test.example/v1
kind: AllowList
metadata: {name: a}
spec:
  base: &base {a: 1, b: 2}
  merged: {<<: *base, b: 3}
  scalars: [yes, No, "yes", on, OFF, y, true, ~, 0644, 0x10, 1e3, 1.5, 1_000, 9007199254740993, 2020-01-01, 1:30, 1.2.3, t, !!str no]
  9000: tcp
  folded: >
    one
    two

      three
`
	objects, err := Read(file(t, t.TempDir(), "a.yaml", manifest))
	if err != nil {
		t.Fatal(err)
	}
	got, _ := json.Marshal(objects[0].Object)
	if want, _ := yaml.YAMLToJSON([]byte(manifest)); string(got) != string(want) {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func TestReadWalksFolders(t *testing.T) {
	dir := t.TempDir()
	file(t, dir, "b.yml", "# b\n"+yamlB)
	file(t, dir, "a/deep.json", "\n\n"+jsonA)
	for _, name := range []string{"README.md", ".hidden.yaml", ".git/config.yaml", "b.yml~"} {
		file(t, dir, name, "{{ not a manifest")
	}
	objects, err := Read(dir)
	var got []string
	for _, o := range objects {
		got = append(got, strings.TrimPrefix(o.Source, dir)+" "+o.GetName())
	}
	if fmt.Sprint(got) != "[/a/deep.json:3 a /b.yml:2 b]" || err != nil {
		t.Errorf("got %v, %v", got, err)
	}
}

func TestReadNamesFileAndLineAndNoSecret(t *testing.T) {
	const first = yamlB + "---\n"
	const secret = first + "apiVersion: v1\nkind: Secret\nmetadata: {name: s}\nstringData:\n"
	for _, c := range []struct{ name, content, want string }{
		{"tab.yaml", first + "a:\n\tb: c\n", ":6: found character that cannot start any token"},
		{"indent.yaml", first + "a: b\n  c: d\n", ":6: mapping values are not allowed"},
		{"twice.yaml", yamlB + yamlB, `:4: mapping key "apiVersion" already defined at line 1`},
		{"glued.yaml", jsonA + "\n" + jsonB, "did not find expected <document start>"},
		{"text.yaml", first + "404: Not Found", ":5: this object needs an apiVersion"},
		{"page.yaml", "<html>", ":1: this is not a Kubernetes object"},
		{"nameless.yaml", first + "apiVersion: v1\nkind: Pod\nmetadata: {generateName: a-}", ":5: this Pod needs a metadata.name"},
		{"label.yaml", first + "{apiVersion: v1, kind: Pod, metadata: {name: a, labels: {v: 1.0}}}", ":5: metadata.labels.v must be text"},
		{"namespace.yaml", "{apiVersion: v1, kind: Pod, metadata: {name: a, namespace: 7}}", ":1: metadata.namespace must be text"},
		{"item.yaml", first + "{apiVersion: v1, kind: List, items: [" + jsonA + ", {kind: Pod}]}", ":5: item 2: this object needs an apiVersion"},
		{"template.yaml", first + "a: {{ .Values.a }}", ":5: "},
		{"overlay.yaml", "apiVersion: kustomize.config.k8s.io/v1beta1\nkind: Kustomization", ":1: this is a Kustomization"},
		{"latin1.yaml", first + "a: \xfc", ":5: this is not UTF-8"},
		{"comma.json", "{\n\"a\": 1,\n}", ":3: invalid character '}'"},
		{"cut.json", jsonA + "\n{\"a\":", ":2: unexpected EOF"},
		{"number.yaml", secret + "  key: 918273645", ":5: stringData.key must be text"},
		{"anchor.yaml", secret + "  key: *918273645", "unknown anchor"},
		{"tag.yaml", secret + "  key: !!bool 918273645", ":5: cannot decode"},
		{"braces.yaml", secret + "  key: {{918273645}}", ":5: "},
	} {
		path := file(t, t.TempDir(), c.name, c.content)
		_, err := Read(path)
		if text := fmt.Sprint(err); !strings.HasPrefix(text, path+":") || !strings.Contains(text, c.want) || strings.Contains(strings.TrimPrefix(text, path), "918273645") {
			t.Errorf("%s: got %v, want %s", c.name, err, c.want)
		}
	}
}
