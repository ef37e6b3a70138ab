package main

import (
	"fmt"
	"io"
	"math"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/strake-k8s/strake/internal/provider/cost"
	"github.com/strake-k8s/strake/internal/sandbox"
	"github.com/strake-k8s/strake/internal/testenv"
	"github.com/strake-k8s/strake/internal/testenv/cassette"
)

const tooLate = "did not answer in time"

func (r reviewed) priceCache() string {
	return filepath.Join(r.Dir, "home", ".cache", "strake", "prices")
}

// inTime estimates again while a price came too late, as one may on a busy computer.
func (r reviewed) inTime(estimate func() *cost.Estimate) *cost.Estimate {
	r.t.Helper()
	for range 20 {
		if e := estimate(); !strings.Contains(fmt.Sprint(e.Unpriced), tooLate) {
			return e
		}
		testenv.Must(r.t, os.RemoveAll(r.priceCache()))
	}
	r.t.Fatal("no price list answers")
	return nil
}

func (r reviewed) cost() *cost.Estimate {
	r.t.Helper()
	return r.inTime(func() *cost.Estimate { return r.shown().Cost })
}

// costs checks every item that stays, their total, and the change. Each amount is rounded to cents, as on a bill.
func (r reviewed) costs(e *cost.Estimate, change float64, items map[string]float64) {
	r.t.Helper()
	var total float64
	var got, want []string
	for _, item := range e.Items {
		if item.Quantity > 0 {
			got = append(got, fmt.Sprintf("%s: %.2f", item.Amount, item.Monthly))
		}
	}
	for name, amount := range items {
		total, want = total+math.Round(amount*100)/100, append(want, fmt.Sprintf("%s: %.2f", name, amount))
	}
	slices.Sort(got)
	if slices.Sort(want); !slices.Equal(got, want) || math.Abs(*e.Monthly-total) > 0.001 || math.Abs(*e.Change-change) > 0.001 {
		r.t.Errorf("got %.2f (%+.2f) from %q\nwant %.2f (%+.2f) from %q", *e.Monthly, *e.Change, got, total, change, want)
	}
}

func (r reviewed) leavesUnpriced(e *cost.Estimate, want ...string) {
	r.t.Helper()
	var got []string
	for _, u := range e.Unpriced {
		got = append(got, u.String())
	}
	if !slices.Equal(got, want) {
		r.t.Errorf("not priced are %q, want %q", got, want)
	}
}

// The simulator of AWS lists an hour of a core at 0.03 and of a GiB of memory at 0.005.
const (
	awsHours        = 730
	c7iLarge        = (2*0.03 + 4*0.005) * awsHours
	mLarge          = (2*0.03 + 8*0.005) * awsHours
	gp3             = 0.08
	natGateway      = 0.05 * awsHours
	publicIPv4      = 0.005 * awsHours
	networkBalancer = 0.025 * awsHours
)

func TestTheCostOfTheEC2Example(t *testing.T) {
	t.Parallel()
	r := review(t, "ec2.yaml")
	items := map[string]float64{
		"3 × c7i.large (pool control)": 3 * c7iLarge,
		"2 × m7i.large (pool apps)":    2 * mLarge,
		"240 GiB gp3 storage":          (3*20 + 2*40 + 2*50) * gp3,
		"NAT gateway":                  natGateway,
		"2 × network load balancer":    2 * networkBalancer,
		// Those of the control planes, of the gateway, and of each balancer in each zone.
		"10 × public IPv4 address": (3 + 1 + 2*3) * publicIPv4,
	}
	e := r.cost()
	r.costs(e, 449.90, items)
	r.leavesUnpriced(e, "traffic", "volumes of claims", "load balancers of Services")

	r.apply()
	r.costs(r.cost(), 0, items)
	if n := r.Strake(0, "plan "+r.flags).Calls.Counts()["pricing:GetProducts"]; n > 0 {
		t.Errorf("a plan asked %d times for prices that were cached", n)
	}

	r.edit("kind: Cluster", "kind: Cluster\nstopped: true")
	stopped := map[string]float64{
		"240 GiB gp3 storage": 240 * gp3, "NAT gateway": natGateway, "2 × network load balancer": 2 * networkBalancer, "7 × public IPv4 address": 7 * publicIPv4,
	}
	r.costs(r.cost(), -3*c7iLarge-2*mLarge-3*publicIPv4, stopped)
	r.apply()
	r.costs(r.cost(), 0, stopped)

	// The node that goes leaves its disk, and the other's disk gets faster.
	r.edit("stopped: true", "", "count: 2", "count: 1", "encrypted: true", "ec2: {iops: 4000, throughput: 250}")
	e = r.cost()
	kept := slices.IndexFunc(e.Items, func(i cost.Item) bool { return strings.HasSuffix(i.Name, "data of demo-apps-2)") })
	if kept < 0 {
		t.Fatalf("the kept volume is not among %v", e.Items)
	}
	r.costs(e, 3*c7iLarge+mLarge+3*publicIPv4-40*gp3+5+5, map[string]float64{
		"3 × c7i.large (pool control)": 3 * c7iLarge, "m7i.large (pool apps)": mLarge, "150 GiB gp3 storage": 150 * gp3, "50 GiB " + e.Items[kept].Name: 50 * gp3,
		"1000 extra gp3 IOPS": 1000 * 0.005, "125 MiB/s extra gp3 throughput": 125 * 40.96 / 1024,
		"NAT gateway": natGateway, "2 × network load balancer": 2 * networkBalancer, "10 × public IPv4 address": 10 * publicIPv4,
	})
}

func TestTheCostOfTheEKSExample(t *testing.T) {
	t.Parallel()
	r := review(t, "eks.yaml")
	items := map[string]float64{
		"EKS control plane":           0.10 * awsHours,
		"2 × m6i.large (pool system)": 2 * mLarge,
		// The three zones have Spot at these shares of the on-demand price.
		"2 × m6i.large spot (pool builds)": 2 * mLarge * (0.3 + 0.4 + 0.5) / 3,
		"200 GiB gp3 storage":              (2*20 + 2*80) * gp3,
		"NAT gateway":                      natGateway,
		"public IPv4 address":              publicIPv4,
	}
	r.edit(`"1.36"`, `"1.34"`)
	items["EKS extended support (Kubernetes 1.34)"] = 0.50 * awsHours
	r.costs(r.cost(), 333.55+365, items)
	r.edit(`"1.34"`, `"1.36"`)
	delete(items, "EKS extended support (Kubernetes 1.34)")

	e := r.cost()
	r.costs(e, 333.55, items)
	r.leavesUnpriced(e, "pool system growing to 5 nodes", "Karpenter's nodes", "Fargate pods", "the control plane's logs", "traffic",
		"volumes of claims", "load balancers of Services")
	if !strings.Contains(strings.Join(e.Notes, ""), "Spot is at its latest price") {
		t.Errorf("the notes are %q", e.Notes)
	}
	r.apply()
	if e = r.cost(); e.UnpricedChanges {
		t.Errorf("an empty plan has %q", e.Lines())
	}
	r.costs(e, 0, items)

	r.edit("spot: true", "spot: false")
	delete(items, "2 × m6i.large spot (pool builds)")
	items["2 × m6i.large (pool builds)"] = 2 * mLarge
	r.costs(r.cost(), 2*mLarge*0.6, items)
}

func TestTheCostOfTheUpCloudExampleAtRecordedPrices(t *testing.T) {
	t.Parallel()
	recorded := cassette.All(t)["getpricezones"][0].Response.Body
	r := review(t, "upcloud.yaml")
	r.upcloud.SetPrices(recorded)
	// The recording has cents an hour. A server's month has 672 hours, and that of all else 720.
	const server, other = 672.0 / 100, 720.0 / 100
	items := map[string]float64{
		"2xCPU-4GB (pool control)": 2.9761 * server,
		"4 × core (pool web)":      4 * 1.12 * server,
		"12 GiB memory (pool web)": 12 * 1024 / 256 * 0.14 * server,
		// The control plane's plan includes its disk and its address.
		"80 GiB maxiops storage":  2 * 40 * 0.031 * other,
		"2 × public IPv4 address": 2 * 0.336 * other,
		"3 × firewall":            3 * 0.56 * other,
		"private network":         0.694 * other,
	}
	e := r.cost()
	r.costs(e, 135.07, items)
	// The recording is older than the standard tier.
	r.leavesUnpriced(e, "40 GiB standard storage", "development load balancer", "volumes of claims", "load balancers of Services")
	r.apply()
	r.costs(r.cost(), 0, items)

	r.edit("kind: Cluster", "kind: Cluster\nstopped: true")
	delete(items, "4 × core (pool web)")
	delete(items, "12 GiB memory (pool web)")
	r.costs(r.cost(), -30.11-45.16, items)
}

func TestDECORTHasSizesInPlaceOfACost(t *testing.T) {
	t.Parallel()
	r := review(t, "decort.yaml")
	shows := func(want string) {
		t.Helper()
		if e := r.cost(); e.Headline() != want || e.Monthly != nil {
			t.Errorf("got %q, want %q", e.Lines(), want)
		}
	}
	r.leavesUnpriced(r.cost(), "the disks of pool control")
	r.edit("memory: 4Gi}", "memory: 4Gi, rootDisk: 20Gi}")
	shows("Size: 6 cores (+6), 12 GiB memory (+12), 80 GiB disk (+80).")
	r.apply()
	r.edit("count: 2", "count: 1")
	shows("Size: 4 cores (-2), 8 GiB memory (-4), 50 GiB disk (-30).")
	r.edit("count: 1\n    machine: {cpu: 2, memory: 4Gi, rootDisk: 30", "count: 2\n    machine: {cpu: 2, memory: 4Gi, rootDisk: 30", "kind: Cluster", "kind: Cluster\nstopped: true")
	shows("Size: 0 cores (-6), 0 GiB memory (-12), 80 GiB disk.")
}

func TestAPlanWorksWithoutPrices(t *testing.T) {
	hangs := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		// The server sees a client go only once it has read the request.
		_, _ = io.Copy(io.Discard, r.Body)
		<-r.Context().Done()
	}))
	t.Cleanup(hangs.Close)
	for name, c := range map[string]struct {
		example, reason string
		prepare         func(*reviewed)
	}{
		"no right": {"ec2.yaml", "these credentials lack pricing:GetProducts", func(r *reviewed) {
			testenv.Must(r.t, r.aws.SetPolicy(`{"Version": "2012-10-17", "Statement": [{"Effect": "Allow", "Resource": "*", "Action": ["ec2:*", "iam:*", "elasticloadbalancing:*", "sts:*", "ssm:*"]}]}`))
		}},
		"a server that hangs": {"ec2.yaml", tooLate, func(r *reviewed) { r.Env = append(r.Env, "AWS_ENDPOINT_URL_PRICING="+hangs.URL) }},
		"a refusal": {"upcloud.yaml", "ACTION_FORBIDDEN", func(r *reviewed) {
			r.Inject(sandbox.Fault{Kind: sandbox.Error, Action: "ListPrices", Times: -1, Status: http.StatusForbidden, Code: "ACTION_FORBIDDEN"})
		}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := review(t, c.example)
			r.Strake(2, "plan --detailed-exitcode --out saved.plan "+r.flags)
			testenv.Must(t, os.RemoveAll(r.priceCache()))
			c.prepare(&r)
			e := r.shown().Cost
			if c.reason != tooLate {
				e = r.cost()
			}
			if text := strings.Join(e.Lines(), "\n"); e.Monthly != nil || !strings.Contains(text, c.reason) || !strings.Contains(text, "(pool control)") {
				t.Errorf("the cost is\n%s", text)
			}
			// The plan was saved with prices, and is applied without.
			r.Strake(0, "apply --yes saved.plan")
			r.Strake(0, "plan --detailed-exitcode "+r.flags)
		})
	}
}
