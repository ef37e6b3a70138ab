package config

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	v1 "github.com/strake-k8s/strake/api/v1"
)

// cloudRules let local stand for a cloud, since it has no settings of its own to give.
func cloudRules() Rules {
	return Rules{Name: "local", Honours: []Feature{
		FeatureCount, FeatureCPU, FeatureMemory, FeatureMachineType, FeatureArch, FeatureRootDisk, FeatureAccessAPI, FeatureAccessSSH,
		FeatureFirewall, FeatureLoadBalancers, FeatureTags, FeatureScale, FeatureDiskSize, FeatureDiskKeep, FeatureImage,
	}}
}

func managedRules(allows ...string) Rules {
	return Rules{Name: "local", Managed: true, Allows: allows, Honours: []Feature{FeatureCount, FeatureMachineType, FeatureScale}}
}

func loadWith(t *testing.T, rules Rules, text string) *Cluster {
	t.Helper()
	c, err := Parse("/project/cluster.yaml", []byte(text), []Rules{rules})
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func TestCloudDefaults(t *testing.T) {
	rules := cloudRules()
	rules.Defaults = v1.Settings{Image: "theirs", SSH: v1.SSH{User: "admin", Port: 2222}}
	c := loadWith(t, rules, file(`
access: {ssh: [192.0.2.7, 192.0.2.0/24, 192.0.2.1-192.0.2.9, "2001:db8::/32"]}
ssh: {user: me}
defaults:
  machine: {cpu: 2, memory: 4Gi, rootDisk: 30Gi}
  firewall: {web: {ports: 443, from: [0.0.0.0/0]}}
  disks: {data: {size: 1Gi}}
pools:
  control: {role: control-plane, count: 1}
  typed:
    machine: {type: big}
    nodes: {plain: {}, sized: {machine: {cpu: 8, arch: aarch64}, disks: {data: {size: 1Gi, keep: false}}}}
loadBalancers: {web: {port: 443, pools: [typed], nodes: [demo-control-1]}}`))
	for name, want := range map[string]v1.Machine{
		"demo-control-1": {CPU: "2", Memory: "4Gi", RootDisk: "30Gi", Arch: v1.X8664},
		"plain":          {Type: "big", RootDisk: "30Gi"},
		"sized":          {CPU: "8", RootDisk: "30Gi", Arch: v1.ARM64},
	} {
		if got := c.node(t, name).Machine; got != want {
			t.Errorf("%s: got %+v, want %+v", name, got, want)
		}
	}
	plain := c.node(t, "plain")
	if plain.Firewall["web"].Protocol != v1.TCP || c.LoadBalancers["web"].TargetPort != 443 {
		t.Errorf("got %+v and %+v", plain.Firewall, c.LoadBalancers)
	}
	if !plain.KeepsDisk() || c.node(t, "sized").KeepsDisk() {
		t.Error("a disk is kept unless it says otherwise")
	}
	if plain.Image != "theirs" || plain.SSH.User != "me" || plain.SSH.Port != 2222 {
		t.Errorf("the provider's defaults gave %q and %+v", plain.Image, plain.SSH)
	}
}

func TestCloudMistakes(t *testing.T) {
	const access = "\naccess: {ssh: [192.0.2.7]}"
	for _, test := range [][]string{
		{"»access: {api: [192.0.2.7]}", "access.ssh is required"},
		{"access: {ssh: [»192.0.2.7/24, »office, »192.0.2.9-192.0.2.1]}", "did you mean 192.0.2.0/24", "is not an address", "is not an address"},
		{"defaults: {machine: {»type: big, cpu: 2, arch: »arm, rootDisk: »30}}" + access, "not both", "arch must be", "is less than 1Mi"},
		{"defaults: {firewall: {»a: {from: [\"::/0\"]}, b: {protocol: icmp, »ports: 1, »from: []}}}" + access, "needs ports", "not for icmp", "at least one"},
		{"defaults: {firewall: {a: {ports: »9-1, from: [»all]}}}" + access, "is not a port", "is not an address"},
		{"loadBalancers: {»a: {port: »0}, b: {port: 1, pools: [»contrl], nodes: [»x]}}" + access, "needs pools or nodes", "is not a port", `did you mean "control"`, "no node"},
		{"pools: {c: {role: control-plane, count: 1}, w: {count: »5, scale: {min: 1, max: 2}}, v: {count: 1, scale: {min: 3, max: »2}}}" + access, "from 1 to 2", "at least 3"},
		{"state: {s3: {bucket: »s3://b, region: eu-west-1, prefix: »a/../b, lease: »1s}, recipients: [»me]}" + access, "bucket", "plain path", "from 3s", "age public key"},
		{"state: {»s3: }" + access, "needs a bucket"},
	} {
		t.Run(test[1], func(t *testing.T) {
			expectWith(t, "/project/cluster.yaml", []Rules{cloudRules()}, test[0], test[1:]...)
		})
	}
}

func TestAManagedFileGetsNoneOfKubeadmsDefaults(t *testing.T) {
	const head = "apiVersion: strake/v1\nkind: Cluster\nname: demo\nprovider: {local: {}}\n"
	if k := loadWith(t, managedRules(), head).Kubernetes; k.Version+k.PodCIDR+k.ServiceCIDR+string(k.CNI) != "" {
		t.Errorf("got %+v", k)
	}
	c := loadWith(t, managedRules(), head+`
kubernetes: {version: 1.30}
defaults: {machine: {type: big}, labels: {a: b}}
pools: {control: {role: control-plane, count: 2}, idle: {count: 0, scale: {min: 0, max: 3}}}`)
	if idle := c.PoolSettings("idle"); c.Kubernetes.Version != "1.30" || idle.Machine.Type != "big" || idle.Labels["a"] != "b" {
		t.Errorf("got %q and %+v", c.Kubernetes.Version, idle)
	}
}

func TestAManagedProviderRefusesWhatItDoesNotAllow(t *testing.T) {
	expectWith(t, "/project/cluster.yaml", []Rules{managedRules("annotations", "kubernetes.apiServer.extraSANs")}, `
»ssh: {user: me}
kubernetes:
  version: »latest
  apiServer: {extraSANs: [a.invalid], »oidc: {issuerURL: "https://a.invalid", clientID: a}}
  »kubeadm: {kubelet: {maxPods: 1}}
defaults: {annotations: {a: b}, »disks: {a: {size: 1Gi}}}
pools: {a: {count: 1, »protect: true}, b: {»nodes: {x: {}}}}`,
		"honour ssh", "is not a version", "honour kubernetes.apiServer.oidc", "honour kubernetes.kubeadm", "honour disks", "honour protect", "names its nodes itself")
}

func TestAProviderCompletesTheFileAndPlacesAPoolsMistake(t *testing.T) {
	dir := t.TempDir()
	write(t, dir, "key.pub", "content")
	rules, read := managedRules(), ""
	rules.Complete = func(c *Cluster) []Problem {
		read, _ = c.ReadLocal("key.pub")
		return []Problem{{Pool: "idle", Path: []string{"machine", "type"}, Message: "no such type"}}
	}
	expectWith(t, filepath.Join(dir, "cluster.yaml"), []Rules{rules}, "defaults: {machine: {type: »huge}}\npools: {idle: {count: 0}}", "no such type")
	if want, _ := os.ReadFile(filepath.Join(dir, "key.pub")); read != string(want) {
		t.Errorf("it read %q", read)
	}
}

func TestNearestHasNoCutOff(t *testing.T) {
	if got := Nearest("hel1", []string{"us-nyc1", "fi-hel2", "fi-hel1"}, 2); !slices.Equal(got, []string{"fi-hel1", "fi-hel2"}) {
		t.Errorf("got %q", got)
	}
}
