package config

import (
	"fmt"
	"strings"
	"testing"

	"github.com/strake-k8s/strake/internal/release"
)

const (
	onHosts = "\nprovider: {hosts: {}}"
	control = "control: {role: control-plane, count: 1}"
)

// Each case has exactly one mistake, so it also shows that the mistake causes no others.
func TestOneMistakeGivesOneMessage(t *testing.T) {
	long := strings.Repeat("a", 40)
	for _, test := range [][2]string{
		// Shape.
		{"kubernetes: {»vrsion: 1.34.3}", `unknown key "vrsion"; did you mean "version"?`},
		{"kubernetes: {version: 1.34.3, »pod_cidr: 10.1.0.0/16}", `did you mean "podCIDR"?`},
		{"pools: {a: {»rol: control-plane, count: 1}}", `did you mean "role"?`},
		{"pools: {a: {»roles: [control-plane], count: 1}}", `did you mean "role"?`},
		{"pools: {a: {role: control-plane, »count:1}}", "with a space after the colon"},
		{"defaults: {machine: {»flavour: big}}", "the keys here are type, cpu, memory"},
		{"provider: {hosts: {»user: x}}", "hosts has no settings"},
		{"pools: {a: {role: »controlplane, count: 1}}", `did you mean "control-plane"?`},
		{"pools: {a: {role: »master, count: 1}}", `role must be control-plane or worker, not "master"`},
		{"pools: {a: {role: control-plane, count: »three}}", "must be a whole number"},
		{"pools: {a: »3}", "a must be a map of settings"},
		{"»pools: [a]", "pools must be a map"},
		{"kubernetes: {install: »no}\ndefaults: {labels: {a: b}}", "must be true or false"},
		{"kubernetes: {»version: [1]}", "must be a single value, not a list"},
		{"defaults: {taints: »a=b:NoSchedule}", "must be a list"},
		{"defaults: {modules: [a, »~]}", "has an empty item"},
		{`defaults: {timeZone: »""}`, "is empty"},
		{"name: a\n»name: b", `duplicate key "name": it is already set on line 1`},
		{"»name:", "name is required"},
		{"»inventory: {format: ini}", "path is required"},
		{"apiVersion: »strake/v2", "must be strake/v1"},
		{"apiVersion: »apps/v1\nspec: {}", `this is a file for "apps/v1"`},
		{"kind: »cluster", "must be Cluster"},
		{"addons: {a: {helm: {chart: ./a, values: {x: ».inf}}}}", "JSON"},
		{"addons: {a: {helm: {chart: ./a, values: {x: »18446744073709551615}}}}", "JSON"},

		// Providers.
		{"»provider: {}", "provider needs one key: local or hosts"},
		{"provider: »local", "must be a map"},
		{"provider: {local: {}, »hosts: {}}", "exactly one key"},
		{"provider: {»lokal: {}}", `did you mean "local"?`},
		{"provider: {»gce: {}}", `unknown key "gce"`},
		{"ssh: {»installerUser: x}", "the local provider cannot honour ssh.installerUser"},
		{"defaults: {ssh: {»bastion: {address: 'a b'}}}", "the local provider cannot honour ssh.bastion"},
		{"defaults: {disks: {d: {»device: /dev/disk/by-id/a}}}", "cannot honour disks.*.device"},
		{"pools: {a: {role: control-plane, nodes: {n: {»address: x}}}}", "cannot honour address"},
		{"»stopped: true" + onHosts, "the hosts provider cannot honour stopped"},
		{"defaults: {machine: {»cpu: 2}}" + onHosts, "cannot honour machine.cpu"},
		{"pools: {a: {role: control-plane, »count: 2}}" + onHosts, "name the pool's machines under nodes"},

		// Names and pools.
		{"name: »My_Cluster", "lower-case letters"},
		{"pools: {»Control: {role: control-plane, count: 3}}", `the pool name "Control"`},
		{"name: " + long + "\npools: {»" + long + ": {role: control-plane, count: 3}}", "longer than 63 characters"},
		{"pools: {a: {role: control-plane, nodes: {»a_b: {}}}}", `the node name "a_b"`},
		{"pools:\n  " + control + "\n  w: {nodes: {»demo-control-1: {}}}", `already a node "demo-control-1", from pool "control" on line 2`},
		{"pools: {" + control + ", w: {nodes: {a: {hostname: »'$(id)'}}}}", "hostname"},
		{"pools: {" + control + ", w: {nodes: {a: {hostname: »localhost}}}}", "calls itself"},
		{"pools: {" + control + ", w: {nodes: {a: {}, b: {hostname: »a}}}}", `the host name "a" is already used by node "a"`},
		{"pools: {" + control + ", w: {nodes: {a: {extraHostnames: [x]}, b: {extraHostnames: [»X]}}}}", "already used"},
		{"pools: {a: {role: control-plane, nodes: {n: {address: »'root@h:22'}}}}" + onHosts, "no user, port or brackets"},
		{"pools: {a: {role: control-plane, nodes: {n: {address: »192.0.2.300}}}}" + onHosts, "not a host name or an IP address"},
		{"»pools: {}", "at least one pool"},
		{"»pools: {w: {count: 2}}", "no control plane"},
		{"pools: {a: {role: control-plane, count: »0}}", "no control plane"},
		{"pools: {a: {role: control-plane, count: »2}}", "2 control planes is an even number"},
		{"pools: {" + control + ", b: {role: control-plane, »nodes: {x: {}}}}", "use 1 or 3"},
		{"pools: {»a: {role: control-plane}}", "needs count or nodes"},
		{"pools: {a: {role: control-plane, »count: 1, nodes: {x: {}}}}", "not both"},
		{"pools: {a: {role: control-plane, count: »-1}}", "negative"},
		{"pools: {" + control + ", w: {count: 1, maxUnavailable: »0}}", "at least 1"},
		{"pools: {a: {role: control-plane, count: 3, maxUnavailable: »2}}", "one at a time"},
		{"pools: {" + control + ", w: {count: »5000}}", "limit of 5,000 nodes"},
		{"pools: {w: {count: »1000000000000}}", "limit of 5,000 nodes"},
		{"pools: {w: {count: »99999999999999999999999}}", "limit of 5,000 nodes"},

		// Kubernetes.
		{"»kubernetes: {}", "version is required"},
		{"kubernetes: {version: »1.30}", `"1.30" is not supported: 1.30 is older than the versions that Strake installs, ` + release.Range()},
		{"kubernetes: {version: »1.31.9}", "not supported"},
		{"kubernetes: {version: »1.99.0}", "1.99 is newer than this Strake"},
		{"kubernetes: {version: »1.34}", "add the patch release"},
		{"kubernetes: {version: »latest}", "not a full version"},
		{"kubernetes: {version: 1.34.3, cni: »cillium}", `did you mean "cilium"?`},
		{"kubernetes: {version: 1.34.3, drain: {timeout: »300}}", "length of time"},
		{"kubernetes: {version: 1.34.3, apiServer: {extraSANs: ['*.a.invalid', ::1, »https://a]}}", "not a DNS name or an IP"},
		{"kubernetes: {version: 1.34.3, apiServer: {oidc: {clientID: a, issuerURL: »http://a}}}", "starts with https://"},
		{"kubernetes: {version: 1.34.3, apiServer: {oidc: {clientID: a, issuerURL: https://a, »groupsPrefix: x}}}", "groupsClaim"},
		{"kubernetes: {version: 1.34.3, kubeadm: {cluster: {networking: {»podSubnet: x}}}}", "use kubernetes.podCIDR"},
		{"kubernetes: {version: 1.34.3, kubeadm: {cluster: {»kubernetesVersion: null}}}", "use kubernetes.version"},
		{"kubernetes: {version: 1.34.3, kubeadm: {cluster: {»etcd: null}}}", "etcd must stay a map"},
		{"kubernetes: {version: 1.34.3, kubeadm: {cluster: {apiServer: {»extraArgs: {v: '2'}}}}}", "extraArgs is a list"},
		{"kubernetes: {version: 1.34.3, kubeadm: {join: {nodeRegistration: {»kubeletExtraArgs: {v: '2'}}}}}", "kubeletExtraArgs is a list"},
		{"kubernetes: {version: 1.34.3, kubeadm: {kubeProxy: {»kind: X}}}", "Strake sets kind itself"},
		{"kubernetes: {install: false, »kubeadm: {kubelet: {cgroupDriver: x}}}", "means nothing with kubernetes.install: false"},
		{"kubernetes: {install: false}\npools: {w: {count: 2, »labels: {a: b c}}}", "labels means nothing"},
		{"kubernetes: {install: false}\ndefaults: {»swap: off}", "swap means nothing"},
		{"kubernetes: {install: false}\n»addons: {a: {}}", "addons means nothing"},

		// Settings.
		{"defaults: {labels: {»a b: c}}", `the label "a b"`},
		{"defaults: {labels: {a: »'`id`'}}", "up to 63 letters"},
		{"defaults: {annotations: {»a/b/c: x}}", "the annotation"},
		{"defaults: {taints: [»a=b]}", "KEY[=VALUE]:EFFECT"},
		{"defaults: {taints: [»a=b:NoShedule]}", `did you mean "NoSchedule"?`},
		{"defaults: {taints: [a=b:NoSchedule, a:NoExecute, »a=c:NoSchedule]}", "already there"},
		{"defaults: {machine: {cpu: »4Gi}}", "more than 4096"},
		{"defaults: {machine: {memory: »4}}", "with its unit"},
		{"defaults: {machine: {memory: »1e999999999}}", "not a quantity"},
		{"defaults: {liveness: {port: »0}}", "not a port"},
		{"ssh: {user: »-oProxyCommand=x}", "not the name of an account"},
		{"ssh: {port: »65536}" + onHosts, "not a port"},
		{"defaults: {timeZone: »Europe/Madird}", "not in the time zone database"},
		{"defaults: {timeZone: »../../etc/shadow}", "not a time zone"},
		{"defaults: {dns: {servers: [»dns.invalid]}}", "not the IP address"},
		{"defaults: {dns: {servers: [192.0.2.1, 192.0.2.2, 192.0.2.3, »192.0.2.4]}}", "first three"},
		{`defaults: {dns: {search: [»"a\nnameserver 192.0.2.1"]}}`, "must be one line"},
		{"defaults: {users: {»'a b': {publicKeys: []}}}", "the user"},
		{"defaults: {users: {a: {publicKeys: [»~/.ssh/id.pub]}}}", "not an SSH public key"},
		{"defaults: {modules: [»'a; reboot']}", "kernel module"},
		{"defaults: {sysctls: {»'../x': 1}}", "kernel setting"},
		{`defaults: {sysctls: {vm.swappiness: »"1\nkernel.x=2"}}`, "must be one line"},
		{"defaults: {sysctls: {»vm.swappiness: }}", "needs a value"},
		{"defaults: {sysctls: {net.ipv4.ip_forward: »0}}", "Kubernetes needs"},
		{"defaults: {registryMirrors: {»../x: [https://m]}}", "the registry"},
		{"defaults: {registryMirrors: {docker.io: [»m.invalid]}}", "starts with https:// or http://"},
		{`defaults: {proxy: {http: »'http://p/"x'}}`, "not a valid URL"},
		{"defaults: {proxy: {noProxy: [»'a,b']}}", "not one name"},

		// Disks.
		{"defaults: {disks: {»d: {mount: /srv}}}", "needs a size"},
		{"defaults: {disks: {»d: {mount: /srv}}}" + onHosts, "needs a device"},
		{"defaults: {disks: {d: {device: »/srv/x}}}" + onHosts, "not under /dev"},
		{"defaults: {disks: {d: {size: 1Gi, mount: »srv}}}", "absolute"},
		{"defaults: {disks: {d: {size: 1Gi, mount: »/srv/../etc/}}}", `plain form, "/etc"`},
		{"defaults: {disks: {d: {size: 1Gi, mount: »/}}}", "root folder"},
		{"defaults: {disks: {d: {size: 1Gi, mount: »/var}}}", "system folder"},
		{"defaults: {disks: {d: {size: 1Gi, mount: »/proc/x}}}", "system folder"},
		{`defaults: {disks: {d: {size: 1Gi, mount: »"/a\nb"}}}`, "must be one line"},
		{"defaults: {disks: {d: {size: 1Gi, filesystem: swap, »mount: /srv}}}", "swap cannot be mounted"},
		{"defaults: {disks: {d: {size: 1Gi, »fstab: false}}}", "without a mount"},
		{"defaults: {disks: {d: {size: 1Gi, wipe: »true}}}", "never formatted"},
		{"defaults: {disks: {d: {size: 1Gi, »mount: /a, partitions: {p: {}}}}}", "used whole"},
		{"defaults: {disks: {d: {size: 1Gi, partitions: {p: {}, »q: {}}}}}", "only one partition"},
		{"defaults: {disks: {d: {size: »2Gi, partitions: {p: {size: 1Gi}, q: {size: 1Gi}}}}}", "they need 2050Mi"},
		{"defaults: {disks: {z: {size: 1Gi, mount: /a}}}\npools: {c: {role: control-plane, count: 3, disks: {e: {size: 1Gi, mount: »/a}}}}",
			`mount "/a" is already used by node "demo-c-1" on line 1`},

		// Services and add-ons.
		{"defaults: {services: {s: {packages: [»--force]}}}", "name of a package"},
		{"defaults: {services: {s: {units: [»'a b']}}}", "systemd unit"},
		{"defaults: {services: {s: {files: {»etc/x: {content: a}}}}}", "absolute"},
		{`defaults: {services: {s: {files: {»"/a\nb": {content: a}}}}}`, "must be one line"},
		{"defaults: {services: {s: {files: {»/x: {}}}}}", "needs content or source"},
		{"defaults: {services: {s: {files: {/x: {content: a, »source: b}}}}}", "not both"},
		{"defaults: {services: {s: {files: {/x: {source: »missing}}}}}", `"/project/missing", which cannot be read: no such file`},
		{"defaults: {services: {s: {files: {/x: {source: »/}}}}}", "not a regular file"},
		{"defaults: {services: {s: {files: {/x: {content: a, mode: »0999}}}}}", "octal"},
		{"defaults: {services: {s: {files: {/x: {content: a, owner: »'a:b:c'}}}}}", "USER:GROUP"},
		{"defaults: {services: {a: {files: {/x: {content: a}}}, b: {files: {»/x: {content: b}}}}}", "already used"},
		{"defaults: {services: {nfs: {}, b: {after: [»nfss]}}}", `has no service "nfss"; did you mean "nfs"?`},
		{"defaults: {services: {a: {after: [b]}, b: {after: [»a]}}}", "cycle: a after b after a"},
		{"addons: {a: {manifests: [x], after: [»a]}}", "cycle: a after a"},
		{"addons: {a: {manifests: [x], after: [»zzz]}}", `there is no add-on "zzz"`},
		{"addons: {»a: {}}", "needs helm or manifests"},
		{"addons: {a: {helm: {chart: x}, »manifests: [x]}}", "not both"},
		{"addons: {a: {manifests: [»https://a.invalid/x.yaml]}}", "#sha256="},
		{"addons: {a: {namespace: »A, manifests: [x]}}", "lower-case"},
		{"addons: {a: {»helm: {chart: x, repo: https://r.invalid}}}", "version is required"},
		{"addons: {a: {helm: {chart: x, repo: https://r.invalid, version: »^1.2}}}", "exact version"},
		{"addons: {a: {helm: {chart: x, »version: 1.2.3}}}", "add repo, or remove version"},
		{"addons: {a: {helm: {chart: oci://r.invalid/x, version: 1.2.3, »repo: https://r.invalid}}}", "oci://"},
		{"kubernetes: {version: 1.34.3, cni: cilium}\naddons: {»cilium: {manifests: [x]}}", "already installs cilium"},

		// The rest.
		{"bundle: {from: packages, transfer: »download}", "bundle.from says packages"},
		{"bundle: {path: b.tar, »mirrors: {images: m.invalid}}", "nothing is downloaded"},
		{"bundle: {mirrors: {images: »https://m.invalid}}", "no scheme"},
		{"backup: {recipients: [»age1nope]}", "not an age public key"},
		{"inventory: {path: »./cluster.yaml}", "overwrite this file"},
	} {
		t.Run(test[1], func(t *testing.T) { expect(t, test[0], test[1]) })
	}
}

func TestAllMistakesAtOnce(t *testing.T) {
	expect(t, `
name: »Demo
kubernetes:
  version: »1.30
  »podCidr: »10.244.0.1/16
pools:
  control:
    role: control-plane
    count: »2
    »count: 3
  workers:
    count: »many
    »lables: {tier: »a b}
    taints: [»batch]`,
		"name", "not supported", `did you mean "podCIDR"?`, "did you mean 10.244.0.0/16?", "even number", "duplicate key",
		"whole number", `did you mean "labels"?`, "tier", "KEY[=VALUE]:EFFECT")
}

func TestAMistakeThatManyNodesHaveIsReportedOnce(t *testing.T) {
	expect(t, `
defaults:
  services: {s: {after: [»gone]}}
pools:
  control: {role: control-plane, count: 3, labels: &shared {»a b: c}, »colour: red}
  one: &pool {count: 50, labels: *shared, »size: 3}
  two: *pool
  three: {<<: *pool, count: 2}`,
		"has no service", "the label", "colour", "size")
}

func TestAnUnregisteredProvider(t *testing.T) {
	expectWith(t, "cluster.yaml", testRules()[1:], "provider: {»local: {}}", "this build has no local provider: use hosts")
}

func TestAProvidersProblemsAreShownWhereTheValueWasWritten(t *testing.T) {
	rules := testRules()
	rules[1].Check = func(c *Cluster) []Problem {
		problems := []Problem{{Path: []string{"network", "cidr"}, Message: "too wide"}}
		for _, n := range c.Nodes {
			object := func(path ...string) {
				problems = append(problems, Problem{Node: n.Name, Path: path, Message: n.Name + " " + strings.Join(path, ".")})
			}
			object("ssh", "user")
			object("timeZone")
			object("disks", "d", "mount")
			object("modules", "1")
			if n.Address == "" {
				object("address")
			}
		}
		return problems
	}
	expectWith(t, "cluster.yaml", rules, `
network: {cidr: »10.0.0.0/16}
ssh: {user: »admin}
defaults:
  timeZone: »Nowhere
  modules: [a, »b]
  disks: {d: {device: /dev/a, mount: »/a}}
pools:
  control:
    role: control-plane
    nodes:
      a: {address: a.invalid, ssh: {user: »other}}
      »b: {disks: {»d: {device: /dev/b}}}
      c: {»address: [x]}`+onHosts,
		"too wide", "b ssh.user", "time zone", "a modules.1", "a disks.d.mount", "a ssh.user", "b address", "b disks.d.mount",
		"single value")
}

func TestPassThroughMayNotSetWhatStrakeOwns(t *testing.T) {
	for section, paths := range map[string]string{
		"cluster":   "kubernetesVersion controlPlaneEndpoint clusterName certificatesDir networking.podSubnet networking.serviceSubnet etcd.external etcd.local.dataDir",
		"init":      "bootstrapTokens certificateKey localAPIEndpoint nodeRegistration.name nodeRegistration.criSocket",
		"join":      "discovery controlPlane nodeRegistration.name nodeRegistration.criSocket",
		"kubelet":   "cgroupDriver",
		"kubeProxy": "",
	} {
		for path := range strings.FieldsSeq(paths + " apiVersion kind") {
			keys := strings.Split(path, ".")
			keys[len(keys)-1] = "»" + keys[len(keys)-1]
			value := "{" + strings.Join(keys, ": {") + ": x" + strings.Repeat("}", len(keys))
			expect(t, fmt.Sprintf("kubernetes: {version: 1.34.3, kubeadm: {%s: %s}}", section, value), "Strake sets "+path+" itself")
		}
	}
	load(t, "kubernetes: {version: 1.34.3, kubeadm: {cluster: {networking: {dnsDomain: a}, etcd: {local: {extraArgs: []}}}}}")
}

func TestAddressRangesOverlap(t *testing.T) {
	for _, test := range []struct {
		name, nodes, pods, services string
		want                        []string
	}{
		{"adjacent", "10.0.0.0/16", "10.1.0.0/16", "10.2.0.0/16", nil},
		{"equal", "10.0.0.0/16", "10.1.0.0/16", "»10.1.0.0/16",
			[]string{"kubernetes.serviceCIDR (10.1.0.0/16 on line 5) overlaps kubernetes.podCIDR (10.1.0.0/16 on line 4)"}},
		{"services inside pods", "10.0.0.0/16", "10.1.0.0/16", "»10.1.255.0/24", []string{"on line 5) overlaps kubernetes.podCIDR"}},
		{"pods inside nodes", "10.0.0.0/15", "»10.1.0.0/16", "10.2.0.0/16", []string{"on line 4) overlaps network.cidr (10.0.0.0/15 on line 1)"}},
		{"nodes inside services", "10.2.3.0/24", "10.1.0.0/16", "»10.2.0.0/16", []string{"overlaps network.cidr (10.2.3.0/24 on line 1)"}},
		{"all three", "10.0.0.0/16", "»10.0.0.0/16", "»»10.0.0.0/16", []string{"network.cidr", "network.cidr", "podCIDR"}},
		{"the defaults", "»»10.0.0.0/8", "", "", []string{"(10.244.0.0/16 by default)", "(10.96.0.0/16 by default)"}},
		{"IPv6 nested", "", "»fd00::/48", "»»fd00:0:0:1::/108", []string{"IPv4", "overlaps kubernetes.podCIDR (fd00::/48 on line 4)", "IPv4"}},
		{"IPv6 adjacent", "»fd00::/64", "»fd00:0:0:1::/64", "", []string{"network.cidr must be IPv4", "podCIDR must be IPv4"}},
		{"not a range", "", "»10.96.0.0", "", []string{"not an address range"}},
		{"reserved", "", "»127.0.0.0/16", "", []string{"reserved"}},
		{"a block for each node", "", "10.1.0.0/22", "", nil},
		{"too few blocks", "", "»10.1.0.0/23", "", []string{"with 3 of them it must be a /22"}},
		{"too many blocks", "", "»12.0.0.0/7", "", []string{"at most a /8"}},
		{"widest services", "", "", "10.96.0.0/12", nil},
		{"too many services", "", "", "»10.96.0.0/11", []string{"from a /12 to a /28"}},
		{"too few services", "", "", "»10.96.0.0/29", []string{"from a /12 to a /28"}},
	} {
		t.Run(test.name, func(t *testing.T) {
			fragment := fmt.Sprintf("network: {cidr: %s}\nkubernetes:\n  version: 1.34.3\n  podCIDR: %s\n  serviceCIDR: %s\n"+
				"pools: {c: {role: control-plane, count: 3}}", test.nodes, test.pods, test.services)
			if test.want == nil {
				load(t, fragment)
			} else {
				expect(t, fragment, test.want...)
			}
		})
	}
}

func TestPrivateAddresses(t *testing.T) {
	expect(t, `
network: {cidr: 192.0.2.0/24}
pools:
  c:
    role: control-plane
    nodes:
      b: {privateAddress: 192.0.2.1}
      a: {privateAddress: »192.0.2.1}
      c: {privateAddress: »198.51.100.1}`,
		`already used by node "b" on line 6`, "outside network.cidr (192.0.2.0/24 on line 1)")
	expect(t, "pools: {c: {role: control-plane, nodes: {a: {privateAddress: »10.96.0.5}}}}", "inside kubernetes.serviceCIDR")
	expect(t, "pools: {c: {role: control-plane, nodes: {a: {privateAddress: »fd00::1}}}}", "must be IPv4")
	load(t, "kubernetes: {install: false}\nnetwork: {cidr: fd00::/64}\npools: {c: {nodes: {a: {privateAddress: fd00::1}}}}")
}
