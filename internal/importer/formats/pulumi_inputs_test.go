package formats_test

import (
	"encoding/json"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/strake-k8s/strake/internal/importer/importertest"
	"github.com/strake-k8s/strake/internal/testenv"
)

// pulumiInputs returns, by the sections of testdata/pulumi-inputs.txt, the lines that each give an input a value.
func pulumiInputs(t *testing.T) map[string][]string {
	sections := map[string][]string{}
	var kinds []string
	for line := range strings.Lines(read(t, "testdata/pulumi-inputs.txt")) {
		if line = strings.TrimSpace(line); strings.HasPrefix(line, "[") {
			kinds = strings.Fields(strings.Trim(line, "[]"))
		} else if line != "" && line[0] != '#' {
			for _, kind := range kinds {
				sections[kind] = append(sections[kind], line)
			}
		}
	}
	return sections
}

// pulumiWith returns a program in which a resource or a type has some inputs.
func pulumiWith(kind string, inputs []string) string {
	base, flow := []string{"version: '1.33'", "vpcId: vpc-1"}, "{"+strings.Join(inputs, ", ")+"}"
	linked := func(link string) string {
		return program(append(base, noDefaultGroup)...) + "  x: {type: 'eks:" + kind + "', properties: {" + link + ", " + flow[1:] + "}\n"
	}
	switch kind {
	case "Cluster":
		return "resources: {cluster: {type: 'eks:Cluster', properties: " + flow + "}}"
	case "ClusterNodeGroupOptions":
		return program(append(base, "nodeGroupOptions: "+flow)...)
	case "VpcCniOptions":
		return program("vpcCniOptions: " + flow)
	case "StorageClass":
		return program("storageClasses: {a: " + flow + "}")
	case "ClusterCreationRoleProvider":
		return program("creationRoleProvider: ${x}") + "  x: {type: 'eks:" + kind + "', properties: " + flow + "}\n"
	case "VpcCni":
		return linked("kubeconfig: '${cluster.kubeconfig}'")
	case "VpcCniAddon":
		return linked("clusterName: '${cluster.eksCluster.name}'")
	case "NodeGroupSecurityGroup":
		return linked("eksCluster: '${cluster.eksCluster}'")
	case "Addon":
		return linked("cluster: '${cluster}', addonName: a")
	}
	return linked("cluster: '${cluster}'")
}

func TestEveryPulumiInputIsMappedOrRetired(t *testing.T) {
	for kind, lines := range pulumiInputs(t) {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			convert := func(inputs ...string) importertest.Outcome {
				return format("pulumi").Import(t, importertest.Write(t, "a.yaml", pulumiWith(kind, inputs)))
			}
			without := convert()
			for _, line := range lines {
				inputs, want, _ := strings.Cut(line, " → ")
				name, _, _ := strings.Cut(inputs, ":")
				// A value that is not known is listed, and refuses nothing.
				if out := convert(name + ": '${nowhere}'"); want != "anyway" && !strings.Contains(out.Report, "."+name+": not imported") {
					t.Errorf("an unknown %s is reported as:\n%s", name, out.Report)
				}
				out := convert(inputs)
				listed := regexp.MustCompile(`\.` + name + `\b.*: not imported`).MatchString(out.Report)
				switch lacks(t, out.Report, unknown); {
				case listed != (want == "retired"):
					t.Errorf("%s is reported as:\n%s", line, out.Report)
				case want == "anyway" && string(out.File) != string(without.File):
					t.Errorf("%s gives:\n%s", line, out.File)
				case want != "retired" && want != "anyway":
					lacks(t, string(without.File), want)
					importertest.Contains(t, string(out.File), want)
				}
			}
		})
	}
}

// The source document is a diff of the package's schema, so the test takes the names from both.
func TestThePulumiInputsAreAllOfTheSource(t *testing.T) {
	type object struct{ Properties, InputProperties map[string]json.RawMessage }
	var schema struct{ Resources, Types map[string]object }
	testenv.Must(t, json.Unmarshal([]byte(read(t, testenv.Shared(t, "data/pulumi-eks/schema.json"))), &schema))
	sections, all, count := pulumiInputs(t), read(t, "testdata/pulumi-inputs.txt"), 0
	// An output is no field of a program. docs/eks.md maps those.
	other := strings.Fields("language csharp packageReferences go java dependencies python requires config types properties inputProperties items result __self__")
	demand := func(token string, inputs map[string]json.RawMessage) {
		kind := strings.TrimPrefix(token, "eks:index:")
		text := all
		if sections[kind] != nil {
			text = pulumiWith(kind, sections[kind])
		}
		for name := range inputs {
			if other, count = append(other, name), count+1; !regexp.MustCompile(`\b` + name + `:`).MatchString(text) {
				t.Errorf("%s of %s is not tried", name, kind)
			}
		}
	}
	for token, r := range schema.Resources {
		demand(token, r.InputProperties)
		for name := range r.Properties {
			other = append(other, name)
		}
	}
	for token, r := range schema.Types {
		if !strings.HasSuffix(token, "Data") {
			demand(token, r.Properties)
			continue
		}
		for name := range r.Properties {
			other = append(other, name)
		}
	}
	names := regexp.MustCompile(`"(\w+)": \{`).FindAllStringSubmatch(read(t, testenv.Shared(t, "sources/pulumi-eks.txt")), -1)
	for _, name := range names {
		if !slices.Contains(other, name[1]) && !strings.Contains(all, name[1]+":") {
			t.Errorf("%s is not tried", name[1])
		}
	}
	if t.Logf("%d inputs", count); count < 200 || len(names) < 50 {
		t.Errorf("the schema has only %d inputs, and the source %d names", count, len(names))
	}
}
