package ec2

import (
	"encoding/json"
	"fmt"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/provider"
	"github.com/strake-k8s/strake/internal/testenv"
)

func parse(text string) error {
	_, err := config.Parse("cluster.yaml", []byte(text), []config.Rules{Definition().Rules})
	return err
}

func TestTheSharedExamplesAreValid(t *testing.T) {
	for _, name := range []string{"ec2.yaml", "ec2-machines.yaml"} {
		testenv.Must(t, parse(read(t, testenv.Shared(t, "examples/"+name))))
	}
}

func TestMistakesAreFoundOffline(t *testing.T) {
	const existing = "    vpc: {id: default}\n"
	for _, c := range []struct{ provider, pool, want string }{
		{"    zones: [us-east-1a]\n", "", "cluster.yaml:9:13: \"us-east-1a\" is not a zone of eu-west-1"},
		{"    zones: [eu-west-1a, eu-west-1a]\n", "", "listed twice"},
		{"    role: deploy\n", "", "must be an ARN"},
		{"    vpc: {}\n", "", "an id or a name"},
		{"    vpc: {id: main}\n", "", "the id of a VPC"},
		{existing + "network: {cidr: 10.0.0.0/16}\n", "", "has its own range"},
		{"network: {cidr: 10.0.0.0/8}\n", "", "from a /16"},
		{"    securityGroup: sg-0123456789abcdef0\n", "", "belongs to a VPC that exists"},
		{"    privateNetwork: {}\n", "", "needs a cidr"},
		{"    privateNetwork: {cidr: 10.0.4.0/24}\n", "", "overlaps network.cidr"},
		{"    privateNetwork: {cidr: 192.168.0.0/24}\n", "", "same private block"},
		{"    privateNetwork: {cidr: 10.1.0.0/24, firewall: {a: {from: [10.1.0.0/24]}}}\n", "", "needs ports"},
		{"    privateNetwork: {cidr: 10.1.0.0/24, firewall: {a: {ports: 1, from: [10.1.0.9/24]}}}\n", "", "did you mean 10.1.0.0/24"},
		{existing + "    privateNetwork: {cidr: 10.1.0.0/24}\n", "", "has subnets and no cidr"},
		{"loadBalancers: {kubernetes-api: {port: 1, pools: [n]}}\n", "", "the API's own"},
		{"", "ec2: {subnet: a}", "belongs to a VPC that exists"},
		{"", "ec2: {elasticIP: 192.0.2.1}", "is for one node, and t-n-1 has"},
		{"", "ec2: {elasticIP: 192.0.2.1, publicIPv4: false}", "is a public address"},
		{"", "ec2: {privateNetworkAddress: 10.1.0.9}", "there is no provider.ec2.privateNetwork"},
		{"", "ec2: {publicIPv4: false}, ssh: {bastion: {address: t-n-1}}", "only if it has a public address"},
		{"", "ec2: {imageOwners: [debian]}", "12 digits"},
		{"", "ec2: {keyPairFile: check.go}", "RSA or ed25519 public key"},
		{"", "ec2: {keyPairFile: absent.pub}", "cannot be read"},
		{"", "ec2: {instanceProfile: a, policies: [b]}", "never changed"},
		{"", "ec2: {metadataHopLimit: 65}", "from 1 to 64"},
		{"", "ec2: {terminationProtection: true}, protect: false", "implies protect"},
		{"", "ec2: {stopProtection: true}, machine: {spot: true}", "protects no Spot"},
		{"stopped: true\n", "machine: {spot: true}", "cannot be stopped"},
		{"", "ec2: {rootVolume: {type: st1}}", "no machine boots"},
		{"", "machine: {type: medium}", "not an instance type"},
		{"", "image: debian-9", "there is no alias"},
		{"", "tags: {'strake:cluster': other}", "Strake's own"},
		{"", "tags: {team: 'a,b'}", "only letters"},
		{"", `userData: "#!/bin/sh\n` + noise(24000) + `"`, "the cloud takes 16384"},
		{"", "disks: {d: {size: 1Gi, type: ssd}}", "not a type of EBS volume"},
		{"", "disks: {d: {size: 100Gi, type: sc1}}", "from 125Gi"},
		{"", "disks: {d: {size: 10Gi, type: io1}}", "needs iops"},
		{"", "disks: {d: {size: 10Gi, type: io1, ec2: {iops: 501}}}", "50 iops for each GiB"},
		{"", "disks: {d: {size: 10Gi, type: gp2, ec2: {throughput: 200}}}", "is for gp3"},
		{"", "disks: {d: {size: 10Gi, encrypted: false, ec2: {kmsKey: k}}}", "encrypts the volume"},
		{"", "disks: {d: {size: 1Gi, ec2: {deviceName: sdf}}, e: {size: 1Gi, ec2: {deviceName: /dev/xvdf}}}", "has that device already"},
	} {
		t.Run(c.want, func(t *testing.T) {
			testenv.WantError(t, parse(head+c.provider+"pools: {n: {count: 2, "+c.pool+"}}"), c.want)
		})
	}
}

func TestARosterGivesBackItsNames(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		names := rapid.SliceOfNDistinct(rapid.StringMatching(`(a|a-|b0|long-name-of-a-pool-)[0-9]{0,2}`), 1, 200, rapid.ID).Draw(t, "names")
		slices.SortFunc(names, naturally)
		roster, count := writeRoster(names)
		if got := readRoster(roster); count == 0 || len(roster) > longestRoster || !slices.Equal(got, names[:count]) {
			t.Fatalf("%q gives %q, and not %q", roster, got, names[:count])
		}
	})
	var spread []string
	for i := 2; i < 3000; i += 3 {
		spread = append(spread, fmt.Sprint("shop-workers-", i))
	}
	roster, count := writeRoster(spread)
	equal(t, fmt.Sprint(roster, " ", count), "shop-workers-:2:3:1000 1000")
}

func TestAMachineHasItsPlacementAndItsDisksSerials(t *testing.T) {
	m := &machine{disks: map[string]*volume{"data": {device: "/dev/sdg"}}}
	testenv.Must(t, json.Unmarshal([]byte(`{"InstanceId": "i-1", "InstanceType": "m7i.large", "State": {"Name": "running"},
		"Placement": {"AvailabilityZone": "eu-west-1b"}}`), &m.Instance))
	m.disks["data"].VolumeId = new("vol-0123")
	equal(t, m.describe(region).Placement, provider.Placement{ProviderID: "aws:///eu-west-1b/i-1", Region: region, Zone: "eu-west-1b", Type: "m7i.large"})
	equal(t, m.describe(region).Disks["data"], "/dev/disk/by-id/nvme-Amazon_Elastic_Block_Store_vol0123")
	m.InstanceType = "t2.micro"
	equal(t, m.describe(region).Disks["data"], "/dev/xvdg")
}
