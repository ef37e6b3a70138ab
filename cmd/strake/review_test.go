package main

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/provider/cost"
	"github.com/strake-k8s/strake/internal/sandbox"
	"github.com/strake-k8s/strake/internal/sandbox/awssim"
	"github.com/strake-k8s/strake/internal/sandbox/decortsim"
	"github.com/strake-k8s/strake/internal/sandbox/ekssim"
	"github.com/strake-k8s/strake/internal/sandbox/sandboxtest"
	"github.com/strake-k8s/strake/internal/sandbox/upcloudsim"
	"github.com/strake-k8s/strake/internal/testenv"
)

// reviewed is a cloud's example in a sandbox with every simulator, and no machines.
type reviewed struct {
	watched
	aws     *awssim.Sim
	upcloud *upcloudsim.Sim
}

func review(t *testing.T, example string) reviewed {
	t.Helper()
	w := watched{Fixture: sandboxtest.Start(t, sandbox.Options{}), t: t, flags: "--until infrastructure"}
	w.Env = []string{"BE_STRAKE=" + withoutLag}
	r := reviewed{w, awssim.New(w.Sandbox), upcloudsim.New(w.Sandbox)}
	ekssim.New(t.Context(), r.aws)
	w.Add(r.aws)
	w.Add(r.upcloud)
	w.Add(decortsim.New(w.Sandbox))
	w.example(example)
	return r
}

// edit replaces texts in the file, which come in pairs.
func (r reviewed) edit(pairs ...string) {
	r.t.Helper()
	data, err := os.ReadFile(filepath.Join(r.Dir, "cluster.yaml"))
	testenv.Must(r.t, err)
	text := string(data)
	for pair := range slices.Chunk(pairs, 2) {
		if !strings.Contains(text, pair[0]) {
			r.t.Fatalf("the file has no %q", pair[0])
		}
		text = strings.Replace(text, pair[0], pair[1], 1)
	}
	r.Write("cluster.yaml", text)
}

func (r reviewed) apply() {
	r.t.Helper()
	r.Strake(0, "apply --yes "+r.flags)
}

type shownPlan struct {
	engine.Plan
	Cost *cost.Estimate
}

func (r reviewed) shown() (plan shownPlan) {
	r.t.Helper()
	testenv.Must(r.t, json.Unmarshal([]byte(r.Strake(0, "plan -o json "+r.flags).Stdout), &plan))
	return plan
}

// opens checks which services the plan warns of, each with the places that it names.
func (r reviewed) opens(want ...string) {
	r.t.Helper()
	var got []string
	for _, warning := range r.shown().Warnings {
		if first, _, _ := strings.Cut(warning, ". "); strings.Contains(first, "open to the world") {
			got = append(got, strings.NewReplacer("this plan leaves ", "", " open to the world", "", "the Kubernetes ", "").Replace(first))
		}
	}
	if !slices.Equal(got, want) {
		r.t.Errorf("the plan opens %q, want %q", got, want)
	}
}

func TestAFirstPlanShowsWhatAReviewerNeeds(t *testing.T) {
	for example, changes := range map[string]map[engine.Address][]string{
		"ec2.yaml": {
			"machine/demo-control-1": {"spot: false", "publicAddress: IPv4", "securityGroups: control-plane, nodes", "rootDisk: 20Gi gp3, encrypted"},
			"machine/demo-apps-1":    {"publicAddress: none", "rootDisk: 40Gi gp3, encrypted", "disks.data: 50Gi gp3, encrypted, outlives the machine"},
			"security-group/nodes":   {"rule: tcp 22 from 198.51.100.7/32"},
			"load-balancer/https":    {"scheme: internet-facing"},
		},
		"eks.yaml": {
			"cluster/shop": {"endpoint.public: true", "access.api: 198.51.100.0/24"},
			"pool/system":  {"machine.spot: false", "scale.max: 5", "publicAddress: none", "securityGroups: nodes", "rootDisk: 20Gi gp3, encrypted"},
			"pool/builds":  {"machine.spot: true", "rootDisk: 80Gi gp3, encrypted"},
		},
		"upcloud.yaml": {
			"machine/harbour-control-1": {"publicAddress: IPv4, IPv6", "rule: tcp 22 from 198.51.100.7", "rule: tcp 6443 from 198.51.100.0/27"},
			"machine/harbour-web-1": {
				"rule: tcp 30000-32767 from 198.51.100.0/27", "machine.rootDisk: 40Gi maxiops, encrypted", "disks.cache: 20Gi standard, encrypted",
			},
		},
		"decort.yaml": {
			"cluster/shop": {"access.api: everyone who can reach the external network", "publicAddress: the load balancer"},
			"pool/web":     {"publicAddress: none", "machine.rootDisk: 30Gi"},
		},
	} {
		t.Run(example, func(t *testing.T) {
			t.Parallel()
			plan, shown := review(t, example).shown(), map[engine.Address][]string{}
			for _, change := range plan.Changes {
				for _, field := range change.Fields {
					shown[change.Address] = append(shown[change.Address], field.Path+": "+field.To)
				}
				if change.Reason != "" && change.Address.Kind() != "machine" {
					t.Errorf("%s gives the reason %q", change.Address, change.Reason)
				}
			}
			for address, fields := range changes {
				for _, field := range fields {
					if !slices.Contains(shown[address], field) {
						t.Errorf("%s lacks %q: %q", address, field, shown[address])
					}
				}
			}
			if example != "decort.yaml" && !strings.Contains(strings.Join(plan.Warnings, "\n"), "from a range for examples") {
				t.Errorf("no warning is of the example's address: %q", plan.Warnings)
			}
		})
	}
}

func TestAPlanWarnsWhenItOpensTheAPIOrSSHToTheWorld(t *testing.T) {
	for example, life := range map[string]func(reviewed){
		"ec2.yaml": func(r reviewed) {
			r.opens()
			r.edit("api: [198.51.100.7]", "api: [0.0.0.0/1, 128.0.0.0/2]")
			r.opens("API on demo-control-1, demo-control-2, demo-control-3 and 1 more")
			r.apply()
			r.opens()
			r.edit("128.0.0.0/2", "128.0.0.0/1", "ports: 30443", "ports: 1-40000")
			r.opens("API on demo-control-1, demo-control-2, demo-control-3 and 1 more", "SSH on demo-apps-1, demo-apps-2")
		},
		"eks.yaml": func(r reviewed) {
			r.opens()
			r.edit("api: [198.51.100.0/24]", "api: [0.0.0.0/0]\n  ssh: ['::/0']")
			r.opens("API on its public endpoint", "SSH on pool builds, pool system, Karpenter's nodes")
			r.apply()
			r.opens()
			r.edit("pools:", "pools:\n  more: {count: 1}")
			r.opens("SSH on pool more")
		},
		"upcloud.yaml": func(r reviewed) {
			r.opens()
			r.edit("api: [198.51.100.0/27]", "api: [0.0.0.0/0]")
			r.opens("API on harbour-control-1")
			r.apply()
			r.opens()
			r.edit("node-ports: {", "any: {protocol: all, from: ['::/0']}\n      node-ports: {")
			r.opens("SSH on harbour-web-1, harbour-web-2")
		},
		"decort.yaml": func(r reviewed) {
			const api = "API if the external network is public, since DECORT limits no sources"
			const ssh = "SSH and every other port of its new machines if the external network is public, since each gets an address there"
			r.opens(api)
			r.edit(`sysctls: {net.core.somaxconn: "4096"}`, "enabled: false")
			r.opens(api, ssh)
			r.apply()
			r.opens()
			r.edit("count: 2", "count: 3")
			r.opens(ssh)
		},
	} {
		t.Run(example, func(t *testing.T) {
			t.Parallel()
			life(review(t, example))
		})
	}
}
