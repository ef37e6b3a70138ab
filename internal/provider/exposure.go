package provider

import (
	"fmt"
	"math"
	"net/netip"
	"slices"
	"strings"

	"go4.org/netipx"

	v1 "github.com/strake-k8s/strake/api/v1"
)

// Service is something that should not be open to everyone.
type Service string

// The services that a plan warns of.
const (
	API Service = "the Kubernetes API"
	SSH Service = "SSH"
)

// Everyone returns the sources that stand for every address.
func Everyone() []string { return []string{"0.0.0.0/0", "::/0"} }

// Exposure collects where a plan opens a service to the world. The zero value is ready to use.
type Exposure struct{ places map[Service][]string }

// Compare notes a place, such as a node, if the plan lets more sources in there and those then cover half of the internet
// or more. Sources are written as under access, and any that is no address is ignored. A new place has none before.
func (e *Exposure) Compare(service Service, place string, before, after []string) {
	admitted := SourceSet(after)
	if !isMostOfInternet(admitted) || !slices.ContainsFunc(admitted.Ranges(), isNotIn(SourceSet(before))) {
		return
	}
	if e.places == nil {
		e.places = map[Service][]string{}
	}
	e.places[service] = append(e.places[service], place)
}

func isNotIn(set *netipx.IPSet) func(netipx.IPRange) bool {
	return func(r netipx.IPRange) bool { return !set.ContainsRange(r) }
}

// Warnings returns one for each service that the plan opens.
func (e *Exposure) Warnings() (warnings []string) {
	const most = 3
	for _, service := range []Service{API, SSH} {
		places := e.places[service]
		if len(places) == 0 {
			continue
		}
		where := strings.Join(places[:min(most, len(places))], ", ")
		if len(places) > most {
			where += fmt.Sprintf(" and %d more", len(places)-most)
		}
		warnings = append(warnings, fmt.Sprintf("this plan leaves %s open to the world on %s. Narrow %s, and any other rule for that port, "+
			"to the addresses that need it", service, where, map[Service]string{API: "access.api", SSH: "access.ssh"}[service]))
	}
	return warnings
}

// SourceSet returns the addresses of sources that are written as under access.
func SourceSet(sources []string) *netipx.IPSet {
	var builder netipx.IPSetBuilder
	for _, source := range sources {
		if first, last, err := v1.ParseSource(source); err == nil {
			builder.AddRange(netipx.IPRangeFrom(first, last))
		}
	}
	set, _ := builder.IPSet() // Each range is valid.
	return set
}

// isMostOfInternet reports whether a set has half of IPv4, or half of the part of IPv6 that is routed.
func isMostOfInternet(set *netipx.IPSet) bool {
	for _, internet := range []netip.Prefix{netip.MustParsePrefix("0.0.0.0/0"), netip.MustParsePrefix("2000::/3")} {
		var share float64
		for _, p := range set.Prefixes() {
			if p.Overlaps(internet) {
				share += math.Exp2(float64(min(0, internet.Bits()-p.Bits())))
			}
		}
		if share >= 0.5 {
			return true
		}
	}
	return false
}

// IsExample reports whether a source begins in one of the ranges for documentation, as those of the starter files do.
func IsExample(source string) bool {
	first, _, _ := v1.ParseSource(source)
	return SourceSet([]string{"192.0.2.0/24", "198.51.100.0/24", "203.0.113.0/24"}).Contains(first)
}

// ExampleWarnings is for a plan that makes the first machines, which nobody could enter with such an access.ssh.
func ExampleWarnings(ssh []string) []string {
	if len(ssh) == 0 || slices.ContainsFunc(ssh, func(source string) bool { return !IsExample(source) }) {
		return nil
	}
	return []string{"access.ssh has only " + strings.Join(ssh, ", ") + ", from a range for examples. On the real cloud, " +
		"this pays for machines that Strake cannot enter: put your own public address there"}
}

// DiskText describes a new disk in a field of a plan: "50Gi gp3, encrypted".
func DiskText(gib int, kind string, encrypted, kept bool) string {
	text := fmt.Sprintf("%dGi %s, encrypted", gib, kind)
	if !encrypted {
		text = fmt.Sprintf("%dGi %s, not encrypted", gib, kind)
	}
	if kept {
		text += ", outlives the machine"
	}
	return text
}
