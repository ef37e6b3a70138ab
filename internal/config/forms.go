package config

import (
	"net/netip"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	_ "time/tzdata" // Zone names are checked the same on every computer.

	"filippo.io/age"
	"golang.org/x/crypto/ssh"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/validation"

	v1 "github.com/strake-k8s/strake/api/v1"
)

// rule says what is wrong with a text, as the rest of a sentence about it, or returns "".
type rule func(text string) string

// must checks the value if it is set, and reports whether it is set and valid.
func (s location) must(r rule) bool {
	if !s.ok() {
		return false
	}
	objection := r(s.text())
	if objection != "" {
		s.reject("%s: %s %s", label(s.name), quoted(s.text()), objection)
	}
	return objection == ""
}

func (s location) mustEach(r rule) {
	for _, item := range s.each() {
		item.must(r)
	}
}

func (s location) mustKey(what string, r rule) {
	if objection := r(s.name); objection != "" {
		s.broken = false
		s.failKey("%s %s %s", what, quoted(s.name), objection)
	}
}

func unless(good bool, objection string) string {
	if good {
		return ""
	}
	return objection
}

func pattern(expression, objection string) rule {
	compiled := regexp.MustCompile(`^(?:` + expression + `)$`)
	return func(text string) string { return unless(compiled.MatchString(text), objection) }
}

// longestName is the most that fits a host name and the label in which Kubernetes repeats it.
const longestName = validation.DNS1123LabelMaxLength

const (
	accountPattern = `[A-Za-z_][A-Za-z0-9_.-]{0,31}`
	hostPattern    = `(?:[A-Za-z0-9](?:[A-Za-z0-9.-]*[A-Za-z0-9])?|\[[0-9A-Fa-f:]+\])(?::[0-9]{1,5})?`
)

var (
	accountRule = pattern(accountPattern,
		"is not the name of an account: up to 32 letters, digits, _, . and -, with a letter or _ first")
	loginRule = pattern(`[A-Za-z0-9_][A-Za-z0-9_.@-]{0,254}`,
		"is not the name of an account: letters, digits, _, ., @ and -")
	ownerRule = pattern(`(?:`+accountPattern+`|[0-9]{1,9})(?::(?:`+accountPattern+`|[0-9]{1,9}))?`,
		"is not USER or USER:GROUP")
	modeRule    = pattern(`(?:0o|0)?[0-7]{3,4}`, "is not a mode in octal, such as 0644")
	packageRule = pattern(`[a-z0-9][a-z0-9+.-]*[a-z0-9+]`,
		"is not the name of a package: lower-case letters, digits, +, . and -")
	unitRule = pattern(`[A-Za-z0-9_][A-Za-z0-9:_.@\\-]{0,254}`,
		"is not the name of a systemd unit, such as nfs-server or fstrim.timer")
	moduleRule = pattern(`[A-Za-z0-9_][A-Za-z0-9_-]{0,55}`, "is not the name of a kernel module, such as ip_vs")
	sysctlRule = pattern(`[a-z0-9_]+(?:[./][A-Za-z0-9_-]+)+`, "is not the name of a kernel setting, such as vm.swappiness")

	registryRule     = pattern(hostPattern, "is not a registry's host with an optional port, such as docker.io")
	registryPathRule = pattern(hostPattern+`(?:/[a-z0-9]+(?:[._-]+[a-z0-9]+)*)*/?`,
		"is not a registry with an optional path and no scheme, such as registry.example.com/k8s")
	noProxyRule = pattern(`[A-Za-z0-9*.:\[][A-Za-z0-9_*.:/\[\]-]*`,
		"is not one name, domain, address or range, such as .example.com or 10.0.0.0/8")
	chartVersionRule = pattern(`v?[0-9]+\.[0-9]+\.[0-9]+(?:-[0-9A-Za-z.-]+)?(?:\+[0-9A-Za-z.-]+)?`,
		"is not an exact version, such as 3.12.2")
	chartNameRule = pattern(`[A-Za-z0-9][A-Za-z0-9_.-]*`, "is not the name of a chart in repo, such as metrics-server")
	zoneShape     = pattern(`[A-Z][A-Za-z0-9_+-]*(?:/[A-Z][A-Za-z0-9_+-]*)*`, "is not a time zone, such as Europe/Madrid or UTC")
)

func shortNameRule(longest int) rule {
	return func(text string) string {
		if len(text) > longest {
			return "is longer than " + strconv.Itoa(longest) + " characters"
		}
		return unless(len(validation.IsDNS1123Label(text)) == 0,
			"must be lower-case letters, digits and hyphens, with a letter or digit at each end")
	}
}

func nameRule(text string) string { return shortNameRule(longestName)(text) }

func nodeNameRule(text string) string {
	if len(text) > longestName {
		return nameRule(text)
	}
	if len(validation.IsDNS1123Subdomain(text)) > 0 {
		return "must be lower-case letters, digits, hyphens and dots, with a letter or digit at each end"
	}
	return notLocalhost(text)
}

func notLocalhost(text string) string {
	return unless(!strings.EqualFold(text, "localhost"), "is what every host calls itself: choose another")
}

func domainRule(text string) string {
	const objection = "is not a DNS name, such as api.example.com"
	labels := strings.Split(strings.ToLower(text[:min(len(text), validation.DNS1123SubdomainMaxLength+1)]), ".")
	for _, part := range labels {
		if nameRule(part) != "" {
			return objection
		}
	}
	// A name that ends in a number is a mistyped address.
	numeric := strings.Trim(labels[len(labels)-1], "0123456789") == ""
	return unless(len(text) <= validation.DNS1123SubdomainMaxLength && !numeric, objection)
}

func ipRule(text string) string {
	ip, err := netip.ParseAddr(text)
	return unless(err == nil && ip.Zone() == "" && !ip.Is4In6() && !ip.IsUnspecified() && !ip.IsMulticast(),
		"is not the IP address of a host, such as 192.0.2.10")
}

func hostRule(text string) string {
	return unless(ipRule(text) == "" || domainRule(strings.TrimSuffix(text, ".")) == "",
		"is not a host name or an IP address, with no user, port or brackets")
}

func subjectNameRule(text string) string {
	return unless(ipRule(text) == "" || domainRule(strings.TrimPrefix(text, "*.")) == "", "is not a DNS name or an IP address")
}

func timeZoneRule(text string) string {
	if objection := zoneShape(text); objection != "" {
		return objection
	}
	_, err := time.LoadLocation(text)
	return unless(err == nil && text != "Local", "is not in the time zone database, which has names such as Europe/Madrid")
}

// urlRule accepts a URL that paths can be appended to.
func urlRule(schemes ...string) rule {
	return func(text string) string {
		parsed, err := url.Parse(text)
		scheme, _, _ := strings.Cut(text, "://")
		switch {
		case !slices.Contains(schemes, scheme):
			return "is not a URL that starts with " + strings.Join(schemes, ":// or ") + "://"
		case err != nil, registryRule(parsed.Host) != "", strings.ContainsAny(text, " \"\\`<>"):
			return "is not a valid URL; special characters, as in a password, need percent-encoding"
		case strings.ContainsAny(text, "?#"):
			return "cannot have a query or a fragment"
		case parsed.Port() != "" && portRule(parsed.Port()) != "":
			return "has a port outside 1 to 65535"
		}
		return ""
	}
}

func webURLRule(text string) string { return urlRule("https", "http")(text) }

func portRule(text string) string {
	port, _ := wholeNumber(text)
	return unless(port >= 1 && port <= 65535, "is not a port, from 1 to 65535")
}

func durationRule(text string) string {
	return unless(v1.Duration(text).Value() > 0, "is not a length of time above zero, such as 500ms, 90s or 5m")
}

func quantityRule(least, most, example string) rule {
	return func(text string) string {
		q, err := v1.Quantity(text).Parse()
		switch {
		case err != nil:
			return "is not a quantity, such as " + example
		case q.Cmp(resource.MustParse(least)) < 0:
			return "is less than " + least + "; write it with its unit, such as " + example
		case q.Cmp(resource.MustParse(most)) > 0:
			return "is more than " + most
		}
		return ""
	}
}

func sizeRule(text string) string { return quantityRule("1Mi", "1Ei", "512Mi or 20Gi")(text) }

func cpuRule(text string) string { return quantityRule("10m", "4096", "2 or 500m")(text) }

// hostPathRule accepts a path on a host.
func hostPathRule(text string) string {
	switch {
	case hasControl(text):
		return "must be one line without control characters"
	case !path.IsAbs(text):
		return "must be an absolute path"
	case len(text) > 1024:
		return "is longer than 1024 characters"
	case path.Clean(text) != text:
		return "must be written in its plain form, " + quoted(path.Clean(text)).String()
	}
	return unless(text != "/", "is the root folder")
}

func publicKeyRule(text string) string {
	_, _, _, _, err := ssh.ParseAuthorizedKey([]byte(text))
	return unless(err == nil, "is not an SSH public key: give the line from a .pub file, such as ssh-ed25519 AAAA…")
}

func recipientRule(text string) string {
	_, err := age.ParseRecipients(strings.NewReader(text))
	return unless(err == nil, "is not an age public key: give the whole age1… line that `age-keygen -y` prints")
}
