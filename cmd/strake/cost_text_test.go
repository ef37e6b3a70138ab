package main

import (
	"os"
	"strings"
	"testing"

	"github.com/strake-k8s/strake/internal/testenv"
)

func TestAPlanShowsItsCost(t *testing.T) {
	t.Parallel()
	r := review(t, "ec2.yaml")
	// This leaves the prices in the cache.
	r.cost()
	for _, format := range []string{"text", "markdown"} {
		r.Strake(0, "plan -o "+format+" "+r.flags, "Cost: at least $449.90 a month (+$449.90), at list prices.", "  $175.20  3 × c7i.large (pool control)")
	}
}

func TestADestroySaysWhatGoesOnCostingMoney(t *testing.T) {
	// With nobody to ask, a destroy shows its plan and stops.
	says := func(r reviewed, want ...string) {
		r.t.Helper()
		text := tooLate
		for try := 0; try < 20 && strings.Contains(text, tooLate); try++ {
			testenv.Must(r.t, os.RemoveAll(r.priceCache()))
			text = strings.Join(strings.Fields(r.Strake(1, "destroy", "--yes").Stdout), " ")
		}
		for _, part := range want {
			if !strings.Contains(text, part) {
				r.t.Errorf("%q is not in\n%s", part, text)
			}
		}
	}
	t.Run("ec2", func(t *testing.T) {
		t.Parallel()
		r := review(t, "ec2.yaml")
		r.edit("pools:", "backup: {schedule: '0 3 * * *', s3: {bucket: acme, region: eu-central-1}, recipients: ["+
			"age1ql3z7hjy54pw3hyww5ayyfg7zqgvc7w3j2elw8zmrj2kg5sfn9aqmcac8p]}\npools:")
		r.apply()
		claimed, err := r.aws.Plant("eu-central-1", "ec2", "CreateVolume", "AvailabilityZone", "eu-central-1a", "Size", "100", "VolumeType", "gp2",
			"TagSpecification.1.ResourceType", "volume", "TagSpecification.1.Tag.1.Key", "kubernetes.io/cluster/demo", "TagSpecification.1.Tag.1.Value", "owned")
		testenv.Must(t, err)
		// Two kept disks of 50 GiB of gp3 and the claim's 100 GiB of gp2 stay.
		says(r, "Still billed after the destroy: at least $18.00 a month (-$441.90)", "$10.00 100 GiB gp2 storage ("+claimed,
			"$4.00 50 GiB gp3 storage (vol-", "data of demo-apps-2)", "Not priced: the backups in s3://acme")
	})
	t.Run("eks", func(t *testing.T) {
		t.Parallel()
		r := review(t, "eks.yaml")
		r.edit("managed: false", "managed: false, rootVolume: {keep: true}")
		r.apply()
		says(r, "at least $12.80 a month (-$320.75)", "160 GiB gp3 storage (the kept volumes of pool builds)", "the log group /aws/eks/shop/cluster")
	})
	t.Run("upcloud", func(t *testing.T) {
		t.Parallel()
		r := review(t, "upcloud.yaml")
		r.edit("keep: false", "keep: true")
		r.apply()
		says(r, "Still billed after the destroy: €3.60 a month", "€1.80 20 GiB standard storage (", "cache of harbour-web-2)")
	})
	t.Run("decort", func(t *testing.T) {
		t.Parallel()
		r := review(t, "decort.yaml")
		r.apply()
		says(r, "Still in use after the destroy: 0 cores (-6)", "the cluster in the recycle bin")
	})
}
