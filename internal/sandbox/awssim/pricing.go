package awssim

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
)

// The prices are made up, and near AWS's own. Every region has the same.
const (
	vcpuHour, memoryHour, acceleratorHour = 0.03, 0.005, 0.35
	// A zone's Spot price is spotShare of the on-demand one, and spotStep more for each zone before it.
	spotShare, spotStep = 0.3, 0.1
)

func onDemand(t *InstanceType) float64 {
	price := float64(t.VCPUs)*vcpuHour + float64(t.MemoryMiB)/1024*memoryHour
	if t.GPU != nil || t.Inference != nil {
		price += acceleratorHour
	}
	return price
}

// offer is one product of the price list.
type offer struct {
	service, family string
	// usage gets the region's code in front.
	usage, unit string
	price       float64
	attributes  map[string]string
}

// offers has, beside what Strake looks for, the neighbours that a loose query would take for it.
func offers() []offer {
	type attributes = map[string]string
	all := []offer{
		{"AmazonEC2", "NAT Gateway", "NatGateway-Bytes", "GB", 0.045, nil},
		{"AmazonEC2", "NAT Gateway", "NatGateway-Hours", "Hrs", 0.05, nil},
		{"AmazonEC2", "NAT Gateway", "RegionalNatGateway-Hours", "Hrs", 0.06, nil},
		{"AmazonEC2", "System Operation", "EBS:VolumeP-IOPS.gp3", "IOPS-Mo", 0.005, attributes{"volumeApiName": "gp3"}},
		{"AmazonEC2", "Provisioned Throughput", "EBS:VolumeP-Throughput.gp3", "GiBps-mo", 40.96, attributes{"volumeApiName": "gp3"}},
		{"AmazonEC2", "System Operation", "EBS:VolumeP-IOPS.piops", "IOPS-Mo", 0.065, attributes{"volumeApiName": "io1"}},
		{"AmazonEC2", "System Operation", "EBS:VolumeP-IOPS.io2", "IOPS-Mo", 0.065, attributes{"volumeApiName": "io2"}},
		{"AmazonEC2", "System Operation", "EBS:VolumeP-IOPS.io2.tier2", "IOPS-Mo", 0.0455, attributes{"volumeApiName": "io2"}},
		{"AmazonVPC", "", "PublicIPv4:IdleAddress", "Hrs", 0.005, attributes{"group": "VPCPublicIPv4Address"}},
		{"AmazonVPC", "", "PublicIPv4:InUseAddress", "Hrs", 0.005, attributes{"group": "VPCPublicIPv4Address"}},
		{"AWSELB", "Load Balancer", "LoadBalancerUsage", "Hrs", 0.03, nil},
		{"AWSELB", "Load Balancer-Application", "LoadBalancerUsage", "Hrs", 0.026, nil},
		{"AWSELB", "Load Balancer-Network", "LoadBalancerUsage", "Hrs", 0.025, nil},
		{"AWSELB", "Load Balancer-Network", "LCUUsage", "LCU-Hrs", 0.006, nil},
		{"AWSELB", "Load Balancer-Network", "Outposts-LoadBalancerUsage", "Hrs", 0.02, attributes{"locationType": "AWS Outposts"}},
		{"AmazonEKS", "Compute", "AmazonEKS-Hours:extendedSupport", "Hours", 0.5, attributes{"operation": "ExtendedSupport"}},
		{"AmazonEKS", "Compute", "AmazonEKS-Hours:perCluster", "Hours", 0.1, attributes{"operation": "CreateOperation"}},
		{"AmazonEKS", "Compute", "AmazonEKS-Local-Outposts-Hours:perCluster", "Hours", 0.2, attributes{"operation": "CreateOperation"}},
	}
	volumes := map[string]float64{"gp2": 0.1, "gp3": 0.08, "io1": 0.125, "io2": 0.125, "sc1": 0.015, "st1": 0.045, "standard": 0.05}
	for _, kind := range slices.Sorted(maps.Keys(volumes)) {
		all = append(all, offer{"AmazonEC2", "Storage", "EBS:VolumeUsage." + kind, "GB-Mo", volumes[kind], attributes{"volumeApiName": kind}})
	}
	for _, t := range instanceTypes() {
		for _, other := range []attributes{nil, {"operatingSystem": "Windows"}, {"tenancy": "Dedicated"}, {"preInstalledSw": "SQL Web"}} {
			one := offer{"AmazonEC2", "Compute Instance", "BoxUsage:" + t.Name, "Hrs", onDemand(t) * float64(1+len(other)), attributes{
				"instanceType": t.Name, "operatingSystem": "Linux", "tenancy": "Shared", "preInstalledSw": "NA", "capacitystatus": "Used", "marketoption": "OnDemand",
			}}
			maps.Copy(one.attributes, other)
			all = append(all, one)
		}
	}
	return all
}

// attribute returns what a filter on a field is compared with.
func (o offer) attribute(field, region string) string {
	switch field {
	case "ServiceCode", "servicecode":
		return o.service
	case "productFamily":
		return o.family
	case "regionCode":
		return region
	case "locationType":
		return cmp.Or(o.attributes[field], "AWS Region")
	case "usagetype":
		if region == "us-east-1" {
			return o.usage
		}
		return strings.ToUpper(region[:2]+region[3:4]+region[len(region)-1:]) + "-" + o.usage
	}
	return o.attributes[field]
}

// document returns the product in the form aws_v1.
func (o offer) document(region string) string {
	type object = map[string]any
	attributes := map[string]string{}
	for _, field := range slices.AppendSeq([]string{"servicecode", "regionCode", "locationType", "usagetype"}, maps.Keys(o.attributes)) {
		attributes[field] = o.attribute(field, region)
	}
	sku := strings.ToUpper(digest([]byte(fmt.Sprint(o, region)))[:16])
	term, product := sku+".JRTCKXETXF", object{"sku": sku, "attributes": attributes}
	if o.family != "" {
		product["productFamily"] = o.family
	}
	text, _ := json.Marshal(object{ // Text always encodes.
		"serviceCode": o.service, "version": "20270101000000", "publicationDate": "2027-01-01T00:00:00Z", "product": product,
		"terms": object{"OnDemand": object{term: object{
			"sku": sku, "offerTermCode": "JRTCKXETXF", "effectiveDate": "2027-01-01T00:00:00Z", "termAttributes": object{},
			"priceDimensions": object{term + ".6YS6EN2CT7": object{
				"rateCode": term + ".6YS6EN2CT7", "description": "The sandbox's price of " + o.usage, "unit": o.unit, "appliesTo": []string{},
				"beginRange": "0", "endRange": "Inf", "pricePerUnit": object{"USD": strconv.FormatFloat(o.price, 'f', 10, 64)},
			}},
		}}},
	})
	return string(text)
}

func pricingService() Service {
	return Service{Name: "pricing", Protocol: JSON, Actions: map[string]Action{"GetProducts": {Do: (*Call).getProducts}}}
}

type productFilter struct{ Type, Field, Value string }

// getProducts gives two products a page, whatever MaxResults allows, so that a client has to follow NextToken.
func (c *Call) getProducts() (any, error) {
	const pageSize = 2
	var in struct {
		ServiceCode, FormatVersion, NextToken string
		Filters                               []productFilter
		MaxResults                            *int
	}
	if err := c.Decode(&in); err != nil {
		return nil, err
	}
	all := offers()
	first, err := strconv.Atoi(cmp.Or(in.NextToken, "0"))
	switch {
	case !slices.Contains([]string{"us-east-1", "eu-central-1", "ap-south-1"}, c.Name):
		return nil, Errorf(http.StatusBadRequest, "InvalidSignatureException", "The Price List API is not in %s.", c.Name)
	case !slices.ContainsFunc(all, func(o offer) bool { return o.service == in.ServiceCode }), cmp.Or(in.FormatVersion, "aws_v1") != "aws_v1",
		in.MaxResults != nil && (*in.MaxResults < 1 || *in.MaxResults > 100),
		slices.ContainsFunc(in.Filters, func(f productFilter) bool { return f.Type != "TERM_MATCH" || f.Field == "" }):
		return nil, refuse("InvalidParameterException", "Input parameters are invalid.")
	case err != nil || first < 0:
		return nil, refuse("InvalidNextTokenException", "The pagination token is invalid.")
	}
	out := struct {
		FormatVersion string
		PriceList     []string
		NextToken     string `json:",omitempty"`
	}{FormatVersion: "aws_v1", PriceList: []string{}}
	found := 0
	for _, region := range slices.Sorted(maps.Keys(regions)) {
		for _, o := range all {
			if o.service != in.ServiceCode || slices.ContainsFunc(in.Filters, func(f productFilter) bool { return o.attribute(f.Field, region) != f.Value }) {
				continue
			}
			if len(out.PriceList) == min(pageSize, *cmp.Or(in.MaxResults, new(pageSize))) {
				out.NextToken = strconv.Itoa(found)
				return out, nil
			}
			if found++; found > first {
				out.PriceList = append(out.PriceList, o.document(region))
			}
		}
	}
	return out, nil
}

type spotPrice struct {
	Type    string `xml:"instanceType"`
	Product string `xml:"productDescription"`
	Price   string `xml:"spotPrice"`
	Time    string `xml:"timestamp"`
	Zone    string `xml:"availabilityZone"`
}

func (p spotPrice) fields() fields {
	return fields{"instance-type": {p.Type}, "product-description": {p.Product}, "availability-zone": {p.Zone}}
}

// describeSpotPrices has one price for each zone and system, since none ever moves.
func (c *Call) describeSpotPrices() (any, error) {
	var all []spotPrice
	names, products := c.Params.Strings("InstanceType"), c.Params.Strings("ProductDescription")
	for _, t := range c.types {
		for i, zone := range c.Zones {
			for licence, product := range []string{"Linux/UNIX", "Windows"} {
				if c.Offers(zone.Name, t) && (names == nil || slices.Contains(names, t.Name)) && (products == nil || slices.Contains(products, product)) {
					price := onDemand(t) * (spotShare + spotStep*float64(i) + float64(licence))
					all = append(all, spotPrice{t.Name, product, strconv.FormatFloat(price, 'f', 6, 64), now(), zone.Name})
				}
			}
		}
	}
	return describeFixed(c, "spotPriceHistorySet", all, spotPrice{}, 1000, 1000)
}
