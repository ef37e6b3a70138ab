package formats_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/importer"
	"github.com/strake-k8s/strake/internal/importer/importertest"
	"github.com/strake-k8s/strake/internal/testenv"
)

// The manual's figures are those of this test.
func TestEverySharedFileIsImportedOrRefusedWithReason(t *testing.T) {
	refusals := map[string]string{
		"-invalid.tfvars": "not valid HCL", "-sample.ini": "has no hosts", "-inventory.ini": "has no hosts",
		"resource_k8s_wg/": "not described here", "data_k8s": "only looks up", "17-permissions-boundary": "limits a role",
	}
	manual := read(t, "../../../docs/import.md")
	for pattern, row := range map[string]string{
		"kubespray/tfvars/*": "`kubespray`, UpCloud", "kubespray/inventories/*": "`kubespray`, inventories", "decort/*/main.tf": "`decort`",
		"pulumi-eks/programs/*/Pulumi.yaml": "`pulumi`", "eksctl/*.yaml": "`eksctl`",
	} {
		paths, _ := filepath.Glob(filepath.Join(testenv.Shared(t, "data"), pattern))
		name := strings.Split(row, "`")[1]
		files, fields, mapped := 0, 0, 0
	next:
		for _, path := range paths {
			for part, reason := range refusals {
				if strings.Contains(path, part) {
					format(name).Refuses(t, path, reason)
					continue next
				}
			}
			out := format(name).Import(t, path)
			if files, fields, mapped = files+1, fields+out.Fields, mapped+out.Mapped; strings.Contains(out.Report, unknown) {
				t.Errorf("a field has no reason of its own:\n%s", out.Report)
			}
		}
		want := fmt.Sprintf("| %s | %d | %d | %d of %d, %d%% |", row, len(paths), files, mapped, fields, 100*mapped/max(fields, 1))
		if !strings.Contains(manual, want) {
			t.Errorf("the manual lacks %s", want)
		}
	}
}

// samples are a full input of each kind, with its format.
var samples = map[string]string{
	"upcloud.tfvars": "kubespray", "rack/hosts.ini": "kubespray", "decort/main.tf": "decort", "provisioning.yaml": "provisioning",
	"eksctl.yaml": "eksctl", "Pulumi.yaml": "pulumi",
}

// Each value in turn is replaced by a credential, which no output may show, or by a value of another type. Every error
// must have a position.
func TestAnyValueInAnyField(t *testing.T) {
	value := regexp.MustCompile(`(?m)(?:[=:] *|- |\[)("[^"\n]*"|[\w./-]+)(?:$|[,}\] ])`)
	for path, name := range samples {
		t.Run(path, func(t *testing.T) {
			t.Parallel()
			text, i := read(t, "testdata/"+path), format(name)
			spans := value.FindAllStringSubmatchIndex(text, -1)
			if len(spans) < 15 {
				t.Fatalf("there are only %d values", len(spans))
			}
			file := importertest.Write(t, filepath.Base(path), "")
			for _, span := range spans {
				for _, other := range []string{`"https://me:HUNTER3@host.invalid"`, "null", "[null, {}]", `"${nowhere}"`} {
					testenv.Must(t, os.WriteFile(file, []byte(text[:span[2]]+other+text[span[3]:]), 0o600))
					result, err := importer.Run(i.Format, file, i.Rules)
					shown := fmt.Sprint(err)
					if err == nil {
						shown = fmt.Sprint(string(result.File), result.Left, result.Guesses)
					} else if _, placed := errors.AsType[config.Diagnostics](err); !placed {
						t.Errorf("with %s in place of %s, the refusal has no position: %v", other, text[span[0]:span[1]], err)
					}
					if at := strings.Index(strings.ToUpper(shown), "HUNTER3"); at >= 0 {
						t.Errorf("in place of %s, it is shown: %s", text[span[0]:span[1]], shown[max(at-80, 0):at])
					}
				}
			}
		})
	}
}

func TestTheSamplesHaveNoUnknownField(t *testing.T) {
	for path, name := range samples {
		lacks(t, format(name).Import(t, "testdata/"+path).Report, unknown)
	}
}

func TestVariablesAreAccountedFor(t *testing.T) {
	out := format("decort").Import(t, importertest.Write(t, "main.tf", `variable "root_password" { default = "hunter2" }
variable "spare" {}
variable "public" {}
locals { idle = 1 }
resource "decort_k8s" "a" {
  name       = "a"
  k8sci_id   = 1
  rg_id      = 2
  with_lb    = var.public
  cloud_init = "#cloud-config\nruncmd: [set-root ${var.root_password}]"
}
`, "terraform.tfvars", "stray = 1\n"))
	importertest.Contains(t, out.Report, "main.tf:2:1: var.spare: not imported", "main.tf:4:10: local.idle: not imported",
		"terraform.tfvars:1:1: var.stray: not imported", "cloud_init: not imported: var.root_password seems to be a secret")
	importertest.Contains(t, string(out.File), "enabled: false")
	lacks(t, string(out.File), "hunter2")
}

// Each input has all the fields of its source document. None may be unknown, and no secret may get through.
func TestEveryFieldOfTheMachineAndDECORTSources(t *testing.T) {
	for _, test := range []struct{ format, path, file, source, field string }{
		{"kubespray", "upcloud.tfvars", "", "kubespray-upcloud.txt", `(?m)^variable "(\w+)"|^(\w+) = (?:string|number|list\(s|map\(o)`},
		{"decort", "decort", "main.tf", "decort-k8s.txt", `(?m)^• (\w+) \(`},
		{"provisioning", "provisioning.yaml", "", "provisioning-aws.txt", `(?m)^(\w+)(?: required)?(?: readOnly)?\t[^t]`},
	} {
		out := format(test.format).Import(t, "testdata/"+test.path)
		if all := out.Report + string(out.File); strings.Contains(all, unknown) || strings.Contains(all, "hunter2") {
			t.Errorf("a field is unknown, or a secret is shown:\n%s", all)
		}
		input := read(t, filepath.Join("testdata", test.path, test.file))
		source := regexp.MustCompile(`(?s)Read-Only.*?(Nested Schema|$)`).ReplaceAllString(read(t, testenv.Shared(t, "sources/"+test.source)), "")
		fields := regexp.MustCompile(test.field).FindAllStringSubmatch(source, -1)
		if len(fields) < 30 {
			t.Errorf("%s has only %d fields", test.source, len(fields))
		}
		for _, field := range fields {
			if name := strings.Join(field[1:], ""); name != "type" && !regexp.MustCompile(`\b`+name+`"? *[=:{]`).MatchString(input) {
				t.Errorf("%s lacks %s", test.path, name)
			}
		}
	}
}

func TestInventoryAgreesWithAnsible(t *testing.T) {
	out := format("kubespray").Import(t, "testdata/rack")
	importertest.Contains(t, string(out.File), "name: rack-internal", "version: 1.33.4", "cni: cilium", "dnsDomain: rack.internal",
		"defaults:\n  timeZone: Europe/Oslo", "ssh:\n  bastion: {address: gate.invalid, user: jump", "labels: {disk: hdd}")
	if strings.Contains(string(out.File)+out.Report, "hunter2") {
		t.Errorf("a secret is shown:\n%s%s", out.File, out.Report)
	}
	data, err := exec.CommandContext(t.Context(), testenv.Program(t, "ansible-inventory"), "-i", "testdata/rack/hosts.ini", "--list").Output()
	testenv.Must(t, err)
	var listed struct {
		Meta struct{ Hostvars map[string]map[string]any } `json:"_meta"`
	}
	testenv.Must(t, json.Unmarshal(data, &listed))
	if len(out.Cluster.Nodes) != len(listed.Meta.Hostvars)-1 {
		t.Errorf("there are %d nodes for %s", len(out.Cluster.Nodes), data)
	}
	for _, node := range out.Cluster.Nodes {
		vars := listed.Meta.Hostvars[node.Name]
		if got, want := fmt.Sprintln(node.SSH.User, node.SSH.Port), fmt.Sprintln(vars["ansible_user"], vars["ansible_port"]); got != want {
			t.Errorf("%s has %s, and in Ansible %s", node.Name, got, want)
		}
	}
}

func TestTwoControlPlanesBecomeAnOddNumber(t *testing.T) {
	const groups = "[kube_control_plane]\na\nb\n[kube_node]\nc\nd\n[etcd]\na\n"
	for etcd, want := range map[string]string{"": "a", "b\nd\n": "abd"} {
		got := ""
		for _, node := range format("kubespray").Import(t, importertest.Write(t, "hosts", groups+etcd)).Cluster.Nodes {
			if node.Pool == "control" {
				got += node.Name
			}
		}
		if got != want {
			t.Errorf("the control planes are %s, want %s", got, want)
		}
	}
}

func TestWhatIsKnownOnlyAtApplyIsReported(t *testing.T) {
	out := format("decort").Import(t, importertest.Write(t, "main.tf",
		"resource \"decort_k8s\" \"a\" {\n  name = \"a\"\n  k8sci_id = 1\n  rg_id = decort_resgroup.lab.id\n  desc = timestamp()\n}\n"))
	importertest.Contains(t, out.Report, "main.tf:4:3: decort_k8s.a.rg_id: not imported: decort_resgroup.lab is known only at apply", "timestamp()")
	importertest.Contains(t, string(out.File), "# Put in the id")
}

func TestATitleThatIsNoTagIsReported(t *testing.T) {
	text := strings.Replace(read(t, "testdata/provisioning.yaml"), "Control 1", "Control #1", 1)
	importertest.Contains(t, format("provisioning").Import(t, importertest.Write(t, "a.yaml", text)).Report, "it would be the tag Name, and a tag has only")
}

func TestSpellingChangesNothing(t *testing.T) {
	for path, name := range samples {
		text := read(t, "testdata/"+path)
		convert := func(text string) string {
			return string(format(name).Import(t, importertest.Write(t, filepath.Base(path), text)).File)
		}
		for _, changed := range []string{
			"\ufeff# A note\n" + strings.ReplaceAll(text, "\n", "\r\n"),
			regexp.MustCompile(`(?m)(= |: )(\d+)(,|$)`).ReplaceAllString(text, `$1"$2"$3`),
			strings.NewReplacer(`"master"`, `"control-plane"`, "provider: aws", "provider: AWS", "kube-master", "kube_control_plane", `"]`, `",]`, "lifting}", "lifting,}").Replace(text),
		} {
			if got, want := convert(changed), convert(text); got != want {
				t.Errorf("%s gives\n%s\nand not\n%s", path, got, want)
			}
		}
	}
}

func TestBadInputIsRefusedWithAPosition(t *testing.T) {
	doubling := "locals {\n  a0 = \"xx\"\n"
	for i := range 40 {
		doubling += fmt.Sprintf("  a%d = \"${local.a%d}${local.a%[2]d}\"\n", i+1, i)
	}
	resource := func(name string) string { return "resource \"decort_k8s\" \"a\" {\n  name = " + name + "\n}\n" }
	for _, test := range []struct{ format, file, text, want string }{
		{"kubespray", "a.tfvars", "", ":1:1: the file sets no machines"},
		{"kubespray", "a.tfvars", "zone = \n", ":1:8: not valid HCL"},
		{"kubespray", "a.tfvars", "a = " + strings.Repeat("[", 1<<16), "64 levels"},
		{"kubespray", "a.tfvars", "a = " + strings.Repeat("!", 1<<16), "64 levels"},
		{"kubespray", "a.tfvars", strings.Replace(read(t, "testdata/upcloud.tfvars"), "hdd", "tape", 1), ":19:46: this gives no valid cluster file"},
		{"kubespray", "a.ini", strings.Repeat("#", 4<<20+1), "4 MiB"},
		{"kubespray", "a.tfvars", strings.Replace(read(t, "testdata/upcloud.tfvars"), "= 3\n", "= null\n", 1), ":13:3: machines.web needs both cpu and mem"},
		{"kubespray", "a.ini", "", "has no hosts"},
		{"kubespray", "a.ini", "[a]\nb c='d\n", ":2:1: not a valid inventory: a quote"},
		{"kubespray", "a.ini", "[a]\nb[0:99999][0:99999]\n", "5,000 nodes"},
		{"kubespray", "a.ini", "[a]\nh\n[a:children]\nb\n[b:children]\na\n", "loop of groups"},
		{"kubespray", "a.yaml", "apiVersion: v1\n", ":1:1: apiVersion is no group"},
		{"decort", "a.tf", "", "no decort_k8s"},
		{"decort", "a.tf", "zone = 1\n", ":1:1: this is no Terraform configuration"},
		{"decort", "a.tf", "locals { a = local.a }\n" + resource("local.a"), "depends on itself"},
		{"decort", "a.tf", doubling + "}\n" + resource("local.a40"), "32 MiB"},
		{"decort", "a.tf", resource("[for a in range(999): [for b in range(999): range(999)]]"), "100,000 values"},
		{"eksctl", "a.yaml", "a: [1\n", "not valid YAML"},
		{"eksctl", "a.yaml", "kind: Pod\n", ":1:1: the file is not one of eksctl's"},
		{"eksctl", "a.yaml", "kind: ClusterConfig\napiVersion: v1\n", ":2:1: apiVersion"},
		{"eksctl", "a.yaml", clusterConfig + "nodeGroups: [{name: a, minSize: two}]", ":4:24: nodeGroups[0].minSize must be a whole number"},
		{"eksctl", "a.yaml", clusterConfig + "nodeGroups: [{name: a, minSize: 3, desiredCapacity: 2}]", "outside its range"},
		{"eksctl", "a.yaml", clusterConfig + "availabilityZones: [eu-west-1a, eu-west-1b]\nvpc: {publicAccessCIDRs: [nowhere]}", ":5:27: this gives no valid"},
		{"pulumi", "a.yaml", "a: [1\n", "not valid YAML"},
		{"pulumi", "a.yaml", "- a\n", ":1:1: this is no Pulumi YAML program"},
		{"pulumi", "a.yaml", "name: a\nruntime: {name: nodejs}\n", ":2:10: this program is in nodejs"},
		{"pulumi", "a.yaml", "resources: {a: {type: aws:eks:Cluster}}", "the AWS provider's own cluster"},
		{"pulumi", "a.yaml", "resources: {a: {type: eks:NodeGroup}}", "not described here"},
		{"pulumi", "a.yaml", "resources: {a: {}}", ":1:13: resources.a needs a type"},
		{"pulumi", "a.yaml", program("name: ${a"), ":5:13: a ${ is not closed"},
		{"pulumi", "a.yaml", program("name: ${a}") + "variables: {a: '${b}', b: 'x${a}'}", "a depends on itself"},
		{"pulumi", "a.yaml", program("name: ${a24}") + doubled(`"${a%d}${a%[1]d}"`, "x"), "100,000 values"},
		{"pulumi", "a.yaml", program("name: ${a12}") + doubled(`"${a%d}${a%[1]d}"`, strings.Repeat("x", 1<<16)), "32 MiB"},
		{"pulumi", "a.yaml", program("tags: ${a24}") + doubled(`["${a%d}", "${a%[1]d}"]`, "x"), "100,000 values"},
		{"pulumi", "a.yaml", program("minSize: [1]"), ":5:7: resources.cluster.properties.minSize must be a single value"},
		{"provisioning", "a.yaml", "", "empty"},
		{"provisioning", "a.yaml", "a: [1\n", "not valid YAML"},
		{"provisioning", "a.yaml", "kind: Pod\n", "no server"},
		{"provisioning", "a.yaml", "{hostname: a, provider: aws, lock: maybe}", ":1:30: lock must be true or false"},
	} {
		format(test.format).Refuses(t, importertest.Write(t, test.file, test.text), test.want)
	}
}

// doubled returns variables of which each refers twice to the one before.
func doubled(form, first string) string {
	text := "variables:\n  a0: " + first + "\n"
	for i := range 24 {
		text += fmt.Sprintf("  a%d: %s\n", i+1, fmt.Sprintf(form, i))
	}
	return text
}

func TestEmptyOversizedAndOtherFormatsFilesAreRefused(t *testing.T) {
	for path, name := range samples {
		file := filepath.Base(path)
		format(name).Refuses(t, importertest.Write(t, file, ""), file+":1:1: ")
		format(name).Refuses(t, importertest.Write(t, file, strings.Repeat("#", 4<<20+1)), file+":1:1: ", "4 MiB")
		format(name).Refuses(t, importertest.Write(t, file, "PK\x03\x04"), file+":1:3: ")
		for other, otherName := range samples {
			if otherName != name {
				format(name).Refuses(t, "testdata/"+other, other+":")
			}
		}
	}
}
