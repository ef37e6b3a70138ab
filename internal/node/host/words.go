package host

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
)

var (
	plainName  = regexp.MustCompile(`^\w[\w.:@+-]*$`)
	plainPath  = regexp.MustCompile(`^\w[\w@+-]*([./][\w@+-]+)*$`)
	plainUnit  = regexp.MustCompile(`^\w[\w.:@\\-]*$`)
	plainValue = regexp.MustCompile(`^[^[:cntrl:]]*$`)
	plainURL   = regexp.MustCompile(`^[^[:cntrl:] "]*$`)
	// registry also matches an IPv6 address in brackets.
	registry = regexp.MustCompile(`^[\w\[][\w.:\[\]-]*$`)
)

// checkWords refuses values that go into files which have no way to quote them.
func (s Spec) checkWords() error {
	var problems []error
	check := func(field string, form *regexp.Regexp, values ...string) {
		for _, value := range values {
			if !form.MatchString(value) {
				problems = append(problems, fmt.Errorf("%s: %q has characters that the host's files cannot hold", field, value))
			}
		}
	}
	node := s.Node
	for _, peer := range append([]Peer{{Node: node}}, s.Peers...) {
		check("host name", plainName, hostNames(peer.Node)...)
	}
	check("dns", plainName, s.searchDomains()...)
	check("dns.servers", plainURL, node.DNS.Servers...)
	if node.TimeZone != "" {
		check("timeZone", plainPath, node.TimeZone)
	}
	check("modules", plainName, node.Modules...)
	check("proxy.noProxy", plainURL, node.Proxy.NoProxy...)
	check("registryMirrors", registry, slices.Sorted(maps.Keys(node.RegistryMirrors))...)
	for _, name := range slices.Sorted(maps.Keys(node.Sysctls)) {
		check("sysctls", plainPath, name)
		check("sysctls."+printable(name), plainValue, node.Sysctls[name])
	}
	for _, name := range slices.Sorted(maps.Keys(node.Users)) {
		check("users", plainName, name)
		for _, key := range node.Users[name].PublicKeys {
			check("users."+printable(name), plainValue, strings.TrimSpace(key))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(node.Services)) {
		check("services."+printable(name)+".units", plainUnit, node.Services[name].Units...)
	}
	// These may hold a password, so they are not shown.
	if !plainURL.MatchString(node.Proxy.HTTP + node.Proxy.HTTPS) {
		problems = append(problems, errors.New("proxy: percent-encode the quotes, spaces and line breaks in its URL"))
	}
	return errors.Join(problems...)
}
