package aws

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/strake-k8s/strake/internal/provider/cost"
)

// hoursInMonth is a twelfth of a year, as in AWS's own calculator.
const hoursInMonth = 730

// Prices turns things on AWS into the lines of a bill. Only Ask contacts anything.
type Prices struct {
	session *Session
	list    *priceList
	// scope keeps lists apart in the cache, so that one profile's refusal does not hold for another.
	scope string
}

func newPrices(s *Session, options Options) *Prices {
	list := newPriceList(s.Config)
	return &Prices{session: s, list: list, scope: fmt.Sprintln(list.url, s.Region(), cmp.Or(options.Profile, os.Getenv("AWS_PROFILE")), options.Role)}
}

// Charge is something that AWS bills, with the way to its price.
type Charge struct {
	line cost.Line
	// query is zero for a Spot instance, whose type is the line's Rate.
	query query
}

func listed(line cost.Line, q query) Charge {
	line.List = fmt.Sprint(q.service, q.attributes)
	return Charge{line, q}
}

// Ask has the prices of charges read in the background.
func (p *Prices) Ask(ctx context.Context, charges ...Charge) {
	for _, c := range charges {
		if c.line.Unpriced != "" {
			continue
		}
		cost.Ask(ctx, p.scope+c.line.List, func(ctx context.Context) (list cost.List, err error) {
			permission := "pricing:GetProducts"
			if c.query.service != "" {
				list, err = p.list.read(ctx, c.query)
			} else {
				permission = "ec2:DescribeSpotPriceHistory"
				list, err = p.readSpot(ctx, c.line.Rate)
			}
			if Denied(err) {
				err = fmt.Errorf("these credentials lack %s", permission)
			} else if code := Code(err); code != "" {
				err = fmt.Errorf("AWS answered %s with %s", permission, code)
			}
			return list, err
		})
	}
}

func (p *Prices) lines(charges ...Charge) (lines []cost.Line) {
	for _, c := range charges {
		if c.line.Quantity > 0 || c.line.Unpriced != "" {
			c.line.List = p.scope + c.line.List
			lines = append(lines, c.line)
		}
	}
	return lines
}

// Bill returns the bill of what exists now and after a plan.
func (p *Prices) Bill(now, after []Charge) *cost.Bill {
	return &cost.Bill{Now: p.lines(now...), After: p.lines(after...)}
}

// readSpot returns the mean of a type's present Spot prices in the region's zones.
func (p *Prices) readSpot(ctx context.Context, instanceType string) (cost.List, error) {
	now := time.Now()
	pager := ec2.NewDescribeSpotPriceHistoryPaginator(p.session.EC2, &ec2.DescribeSpotPriceHistoryInput{
		InstanceTypes: []types.InstanceType{types.InstanceType(instanceType)}, ProductDescriptions: []string{"Linux/UNIX"}, StartTime: &now,
	})
	prices, err := All(ctx, pager, func(page *ec2.DescribeSpotPriceHistoryOutput) []types.SpotPrice { return page.SpotPriceHistory })
	var sum, zones float64
	for _, one := range prices {
		if price, err := strconv.ParseFloat(sdk.ToString(one.SpotPrice), 64); err == nil && price > 0 {
			sum, zones = sum+price, zones+1
		}
	}
	list := cost.List{Currency: p.list.currency, Rates: map[string]float64{}}
	if zones > 0 {
		list.Rates[instanceType] = sum / zones * hoursInMonth
	}
	return list, err
}

// Unpriced is something that is billed at a price that cannot be known.
func Unpriced(name string, count int, reason string) Charge {
	return Charge{line: cost.Line{Name: name, Quantity: float64(count), Unpriced: reason}}
}

// Of returns the charge with a remark after its name, such as whose it is.
func (c Charge) Of(what string) Charge {
	c.line.Name += " (" + what + ")"
	return c
}

// Times returns the charge for several of its kind.
func (c Charge) Times(count int) Charge {
	c.line.Quantity *= float64(count)
	return c
}

// Instance is a running instance with Linux.
func Instance(instanceType string, spot bool) Charge {
	line := cost.Line{Name: instanceType, Quantity: 1, Rate: instanceType}
	if spot {
		line.Name, line.List = instanceType+" spot", "spot "+instanceType
		line.Basis = "Spot is at its latest price, averaged over the region's zones, and that price moves"
		return Charge{line: line}
	}
	return listed(line, query{"AmazonEC2", map[string]string{
		"instanceType": instanceType, "tenancy": "Shared", "operatingSystem": "Linux", "preInstalledSw": "NA", "capacitystatus": "Used",
		"marketoption": "OnDemand",
	}, []wantedRate{{name: instanceType, monthly: hoursInMonth}}})
}

// Disk is what the price of a volume depends on. Throughput is in MiB/s.
type Disk struct {
	Type                  types.VolumeType
	GiB, IOPS, Throughput int32
}

// DiskOf describes a volume that exists.
func DiskOf(v types.Volume) Disk {
	return Disk{v.VolumeType, sdk.ToInt32(v.Size), sdk.ToInt32(v.Iops), sdk.ToInt32(v.Throughput)}
}

// Charges returns the volume's storage, and the performance that its type does not include.
func (d Disk) Charges() []Charge {
	const storage, iops, throughput = "storage", "IOPS", "throughput"
	const gp3IOPS, gp3Throughput, io2FirstTier = 3000, 125, 32000
	kind := string(d.Type)
	q := query{"AmazonEC2", map[string]string{"volumeApiName": kind}, []wantedRate{
		{name: storage, family: "Storage", monthly: 1},
		{name: iops, usage: "EBS:VolumeP-IOPS." + strings.Replace(kind, "io1", "piops", 1), monthly: 1},
		// This one is listed for a GiB/s.
		{name: throughput, usage: "EBS:VolumeP-Throughput." + kind, monthly: 1.0 / 1024},
	}}
	charge := func(rate string, quantity int32, unit string) Charge {
		return listed(cost.Line{Name: kind + " " + rate, Quantity: float64(max(0, quantity)), Unit: unit, Rate: rate}, q)
	}
	charges := []Charge{charge(storage, d.GiB, "GiB")}
	switch d.Type {
	case types.VolumeTypeGp3:
		return append(charges, charge(iops, d.IOPS-gp3IOPS, "extra"), charge(throughput, d.Throughput-gp3Throughput, "MiB/s extra"))
	case types.VolumeTypeIo1:
		return append(charges, charge(iops, d.IOPS, "provisioned"))
	case types.VolumeTypeIo2:
		if d.IOPS > io2FirstTier {
			charges = append(charges, Unpriced("io2 IOPS above 32,000 a volume", 0, "those have lower rates"))
		}
		return append(charges, charge(iops, min(d.IOPS, io2FirstTier), "provisioned"))
	}
	return charges
}

// ChargesOf is Charges for a volume that is shown by itself.
func (d Disk) ChargesOf(what string) []Charge {
	charges := d.Charges()
	for i := range charges {
		charges[i] = charges[i].Of(what)
	}
	return charges
}

// hourly is one thing that is billed by the hour, under a usage type.
func hourly(name, service string, attributes map[string]string, usage string, others ...string) Charge {
	q := query{service: service, attributes: attributes}
	for _, usage := range append(others, usage) {
		q.rates = append(q.rates, wantedRate{name: usage, usage: usage, monthly: hoursInMonth})
	}
	return listed(cost.Line{Name: name, Quantity: 1, Rate: usage}, q)
}

const addressInUse, addressIdle = "PublicIPv4:InUseAddress", "PublicIPv4:IdleAddress"

// PublicAddress is a public IPv4 address that is in use.
func PublicAddress() Charge {
	return hourly("public IPv4 address", "AmazonVPC", map[string]string{"group": "VPCPublicIPv4Address"}, addressInUse, addressIdle)
}

// IdleAddress is an Elastic IP that nothing uses.
func IdleAddress() Charge {
	return hourly("idle Elastic IP", "AmazonVPC", map[string]string{"group": "VPCPublicIPv4Address"}, addressIdle, addressInUse)
}

// NATGateway leaves out its address and its traffic.
func NATGateway() Charge {
	return hourly("NAT gateway", "AmazonEC2", map[string]string{"productFamily": "NAT Gateway"}, "NatGateway-Hours")
}

// LoadBalancer is one of the kind network, application or classic, without its addresses and its traffic.
func LoadBalancer(kind string) Charge {
	family, known := map[string]string{"network": "Load Balancer-Network", "application": "Load Balancer-Application", "classic": "Load Balancer"}[kind]
	if !known {
		return Unpriced(kind+" load balancer", 1, "Strake makes none of that kind")
	}
	return hourly(kind+" load balancer", "AWSELB", map[string]string{"productFamily": family, "locationType": "AWS Region"}, "LoadBalancerUsage")
}

// EKSCluster is a control plane in standard support.
func EKSCluster() Charge {
	return hourly("EKS control plane", "AmazonEKS", map[string]string{"operation": "CreateOperation"}, "AmazonEKS-Hours:perCluster")
}

// EKSExtendedSupport comes on top of EKSCluster, from the day on which a version's standard support ends.
func EKSExtendedSupport(from time.Time) Charge {
	c := hourly("EKS extended support", "AmazonEKS", map[string]string{"operation": "ExtendedSupport"}, "AmazonEKS-Hours:extendedSupport")
	c.line.From = from
	return c
}
