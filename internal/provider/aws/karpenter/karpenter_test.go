package karpenter

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	"k8s.io/apimachinery/pkg/util/yaml"

	v1 "github.com/strake-k8s/strake/api/v1"
	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/provider/aws/karpenter/karpentertest"
	"github.com/strake-k8s/strake/internal/testenv"
)

func diagnose(t *testing.T, text string) config.Diagnostics {
	t.Helper()
	err := Validate("k.yaml", []byte(text))
	found, ok := errors.AsType[config.Diagnostics](err)
	if err != nil && !ok {
		t.Fatalf("not diagnostics: %v", err)
	}
	return found
}

func read(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	testenv.Must(t, err)
	return string(data)
}

func objectsIn(t *testing.T, text string) []map[string]any {
	t.Helper()
	var all []map[string]any
	for part := range strings.SplitSeq(text, "\n---\n") {
		var o map[string]any
		testenv.Must(t, yaml.Unmarshal([]byte(part), &o))
		if o != nil {
			all = append(all, o)
		}
	}
	return all
}

// walk visits each value below v.
func walk(v any, path []string, visit func(path []string)) {
	entries, _ := v.(map[string]any)
	keys := slices.Sorted(maps.Keys(entries))
	items, _ := v.([]any)
	for i := range items {
		keys = append(keys, strconv.Itoa(i))
	}
	for _, key := range keys {
		below := append(slices.Clone(path), key)
		visit(below)
		walk(value(v, key), below, visit)
	}
}

// walkSchema visits the spec of both kinds, with paths that leave out list indexes.
func walkSchema(visit func(path string, s *schema.Structural)) {
	var below func(path string, s *schema.Structural)
	below = func(path string, s *schema.Structural) {
		visit(path, s)
		if s.Items != nil {
			below(path, s.Items)
		}
		for key, property := range s.Properties {
			below(path+"."+key, &property)
		}
	}
	for kind, compiled := range definitions {
		spec := compiled().structure.Properties["spec"]
		below(kind+".spec", &spec)
	}
}

func TestEachMistakeIsReportedAtItsLine(t *testing.T) {
	const before = "# two\n---\n"
	var said strings.Builder
	for _, b := range allBroken() {
		found := diagnose(t, before+b.text)
		if !slices.ContainsFunc(found, func(d config.Diagnostic) bool { return d.Line == b.line+2 && strings.Contains(d.Message, b.want) }) {
			t.Errorf("%s: want %q on line %d, got\n%v", b.name, b.want, b.line+2, found)
		}
		said.WriteString(found.Error())
	}
	walkSchema(func(path string, s *schema.Structural) {
		for _, rule := range s.XValidations {
			if !strings.Contains(rule.Rule, "oldSelf") && !strings.Contains(said.String(), rule.Message) {
				t.Errorf("no manifest breaks this rule of %s: %s", path, rule.Message)
			}
		}
	})
}

func TestFilesOfSeveralDocuments(t *testing.T) {
	indented := "- " + strings.ReplaceAll(strings.TrimSpace(validPool), "\n", "\n  ") + "\n"
	for _, test := range []struct {
		name, text string
		want       []string
	}{
		{"valid", "---\n" + validClass + "--- # next\n---\n" + validPool + "...\n---\n", nil},
		{"from Windows", "\ufeff" + strings.ReplaceAll(validClass+"---\n"+validPool, "\n", "\r\n"), nil},
		{"dashes in user data", validClass + "  userData: |\n    ---\n    a: b\n", nil},
		{"kubectl's booleans", validClass + "  detailedMonitoring: yes\n", nil},
		{"all at once", validClass + "  kubelet:\n    maxPods: -1\n    evictionHard:\n      a.b[0]: 5\n---\n" + validPool + "  weight: 0\n", []string{
			"10:14 maxPods: should be greater than or equal to 0", "11:5 evictionHard: valid keys",
			"12:15 a.b[0] must be text", "22:11 weight: should be greater than or equal to 1",
		}},
		{"a misspelt key causes nothing more", strings.Replace(validClass, "subnetSelectorTerms: [{id: subnet-1", "subnetSelectorTerm: [{id: net", 1), []string{
			`7:3 unknown key "subnetSelectorTerm"; did you mean "subnetSelectorTerms"?`, "7:29 id: should match",
		}},
		{"too large for Karpenter to read", validClass + "  kubelet: {maxPods: 3000000000}\n", []string{"9:22 maxPods must be of type int32"}},
		{"a key like no other", validClass + "  cpuOptions: {cores: 2}\n", []string{`9:16 unknown key "cores": the keys here are nestedVirtualization`}},
		{"a key twice", validPool + "---\n" + validClass + "  role: other\n", []string{`18:3 duplicate key "role": it is already set on line 14`}},
		{"an object twice", validPool + "---\n" + validPool, []string{`12:18 NodePool "a" is also declared on line 1`}},
		{"broken YAML hides no other document", "a: [\n---\n" + validPool + "  weight: 0\n", []string{"1:4 not valid YAML", "11:11 weight"}},
		{"a list", "apiVersion: v1\nkind: List\nitems:\n" + indented + "    weight: 0\n", []string{"12:13 weight"}},
		{"another kind", validPool + "---\napiVersion: v1\nkind: Pod\n", []string{"11:7 kind must be EC2NodeClass or NodePool"}},
		{"no object", validPool + "---\ntext\n", []string{"10:1 this is not a Kubernetes object"}},
		{"nothing", "# kind: NodePool\n", []string{"1:1 the file holds no"}},
		{"values in all", strings.Repeat("---\n["+strings.Repeat("1,", 60_000)+"]\n", 2), []string{"4:1 the file passes the limit of 100,000 values"}},
		{"size", validPool + strings.Repeat("#", 4<<20), []string{"1:1 the file is larger than the limit of 4 MiB"}},
	} {
		t.Run(test.name, func(t *testing.T) {
			found := diagnose(t, test.text)
			if !slices.EqualFunc(found, test.want, func(d config.Diagnostic, want string) bool {
				return strings.HasPrefix(fmt.Sprintf("%d:%d %s", d.Line, d.Column, d.Message), want)
			}) {
				t.Errorf("got\n%v\nwant %q", found, test.want)
			}
		})
	}
}

func TestManifestsAreToldFromClusterFiles(t *testing.T) {
	for text, want := range map[string]bool{
		"# note\n---\n" + validClass:                                   true,
		"kind: NodePool\nspec: [":                                      true,
		`{"kind":"List","items":[{"apiVersion":"karpenter.sh/v1"}]}`:   true,
		"apiVersion: strake/v1\nnodeClassRef:\n  kind: EC2NodeClass\n": false,
		"kind: Cluster\nnodeClassRef: {kind: EC2NodeClass}\n":          false,
		"# apiVersion: karpenter.sh/v1\nname: a\n":                     false,
	} {
		if IsManifests([]byte(text)) != want {
			t.Errorf("%q: want %v", text, want)
		}
	}
}

// rendered takes manifests through a cluster file's section and back, and returns the fields that came out.
func rendered(t *testing.T) map[string]bool {
	t.Helper()
	k := v1.Karpenter{NodeClasses: map[string]v1.Object{}, NodePools: map[string]v1.Object{}}
	section := map[any]map[string]v1.Object{NodeClassKind: k.NodeClasses, NodePoolKind: k.NodePools}
	for _, o := range objectsIn(t, read(t, "testdata/every-field.yaml")) {
		section[o["kind"]][text(o, "metadata", "name")] = o["spec"].(map[string]any)
	}
	if problems := Check(k, Defaults{Role: "ours"}); problems != nil {
		t.Fatal(problems)
	}
	out, err := Render(Objects(k, Defaults{Role: "ours"}))
	testenv.Must(t, err)
	testenv.Must(t, Validate("rendered.yaml", out))
	fields := map[string]bool{}
	for _, o := range objectsIn(t, string(out)) {
		if diff := cmp.Diff(map[string]any(section[o["kind"]][text(o, "metadata", "name")]), o["spec"]); diff != "" {
			t.Error(diff)
		}
		walk(o, []string{text(o, "kind")}, func(path []string) {
			fields[regexp.MustCompile(`\.\d+`).ReplaceAllString(strings.Join(path, "."), "")] = true
		})
	}
	return fields
}

func TestEveryFieldOfTheCRDsSurvivesRendering(t *testing.T) {
	fields := rendered(t)
	walkSchema(func(path string, _ *schema.Structural) {
		if !fields[path] {
			t.Errorf("%s did not come out", path)
		}
	})
}

func TestEveryFieldOfTheDataSourceSurvivesRendering(t *testing.T) {
	source := read(t, testenv.Shared(t, "sources/karpenter-ec2nodeclass.txt"))
	_, spec, _ := strings.Cut(source, "Spec *struct")
	lines := regexp.MustCompile(`(?m)^(\t+).*json:"(\w+)`).FindAllStringSubmatch(spec, -1)
	if len(lines) < 50 {
		t.Fatalf("the source has only %d fields", len(lines))
	}
	// A struct's name follows its fields.
	fields, path := rendered(t), []string{NodeClassKind}
	for _, line := range slices.Backward(lines) {
		path = append(path[:len(line[1])], line[2])
		if name := strings.Join(path, "."); !fields[name] {
			t.Errorf("%s did not come out", name)
		}
	}
}

func TestDefaultsFillOnlyWhatIsLeftOut(t *testing.T) {
	k := v1.Karpenter{NodeClasses: map[string]v1.Object{
		"bare": nil,
		"own":  {"instanceProfile": "p", "subnetSelectorTerms": []any{}, "tags": map[string]any{"team": "b"}},
	}}
	terms := []map[string]any{{"id": "x"}}
	out, err := Render(Objects(k, Defaults{Role: "r", Subnets: terms, SecurityGroups: terms, Tags: map[string]string{"team": "a", "cost": "1"}}))
	testenv.Must(t, err)
	want := objectsIn(t, `{role: r, subnetSelectorTerms: [{id: x}], securityGroupSelectorTerms: [{id: x}], tags: {team: a, cost: "1"}}
---
{instanceProfile: p, subnetSelectorTerms: [], securityGroupSelectorTerms: [{id: x}], tags: {team: b, cost: "1"}}`)
	for i, o := range objectsIn(t, string(out)) {
		if diff := cmp.Diff(want[i], o["spec"]); diff != "" {
			t.Error(diff)
		}
	}
	if len(k.NodeClasses["own"]) != 3 || len(k.NodeClasses["own"]["tags"].(map[string]any)) != 1 {
		t.Errorf("the file changed: %v", k)
	}
}

func TestProblemsHaveTheirPlaceInTheClusterFile(t *testing.T) {
	spec := func(b broken) v1.Object { return objectsIn(t, b.text)[0]["spec"].(map[string]any) }
	k := v1.Karpenter{
		NodeClasses: map[string]v1.Object{"B": spec(with(validClass, "", "  blockDeviceMappings: [{ebs: {volumeSize: 1}}]"))},
		NodePools:   map[string]v1.Object{"p": spec(with(validPool, "", "  weight: 0"))},
	}
	var got []string
	for _, problem := range Check(k, Defaults{}) {
		got = append(got, strings.Join(problem.Path, "."))
	}
	want := []string{"nodeClasses.B", "nodeClasses.B.blockDeviceMappings.0.ebs.volumeSize", "nodePools.p.template.spec.nodeClassRef.name", "nodePools.p.weight"}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestChartSource(t *testing.T) {
	folder := karpentertest.Chart(t)
	if !strings.Contains(read(t, "../../../../go.mod"), "/karpenter-provider-aws v"+Version) {
		t.Errorf("the module with the CRDs is not version %s", Version)
	}
	for _, test := range []struct {
		named, env string
		want       v1.Helm
	}{
		{"", "", v1.Helm{Chart: "oci://public.ecr.aws/karpenter/karpenter", Version: Version}},
		{"", folder, v1.Helm{Chart: folder}},
		{"oci://mirror.invalid/karpenter", folder, v1.Helm{Chart: "oci://mirror.invalid/karpenter", Version: Version}},
	} {
		t.Setenv("STRAKE_KARPENTER_CHART", test.env)
		if diff := cmp.Diff(test.want, Chart(test.named, nil)); diff != "" {
			t.Error(diff)
		}
	}
}
