package config

import (
	"slices"
	"strings"

	apivalidation "k8s.io/apimachinery/pkg/api/validation"

	v1 "github.com/strake-k8s/strake/api/v1"
)

// settings checks one level of nodes' settings, and resolves the paths in it.
func (l *loader) settings(at location, s *v1.Settings) {
	if !at.ok() {
		return
	}
	machine(at.at("machine"), &s.Machine)
	checkTags(at.at("tags"))
	firewall(at.at("firewall"), s.Firewall)
	l.ssh(at.at("ssh"), &s.SSH)
	at.at("liveness", "address").must(hostRule)
	at.at("liveness", "port").must(portRule)
	at.at("liveness", "interval").must(durationRule)
	at.at("liveness", "timeout").must(durationRule)

	for _, entry := range at.at("labels").each() {
		entry.mustKey("the label", labelKeyRule)
		entry.must(labelValueRule)
	}
	for _, entry := range at.at("annotations").each() {
		entry.mustKey("the annotation", func(key string) string { return labelKeyRule(strings.ToLower(key)) })
	}
	if apivalidation.ValidateAnnotationsSize(s.Annotations) != nil {
		at.at("annotations").fail("annotations are larger than the 256 KiB that Kubernetes allows")
	}
	checkTaints(at.at("taints"))

	at.at("timeZone").must(timeZoneRule)
	checkDNS(at.at("dns"))
	for _, user := range at.at("users").each() {
		user.mustKey("the user", accountRule)
		user.at("publicKeys").mustEach(publicKeyRule)
	}
	at.at("modules").mustEach(moduleRule)
	l.checkSysctls(at.at("sysctls"))
	for _, registry := range at.at("registryMirrors").each() {
		registry.mustKey("the registry", registryRule)
		registry.mustEach(webURLRule)
	}
	for _, registry := range at.at("registries").each() {
		s.Registries[registry.name] = l.registry(registry, s.Registries[registry.name])
	}
	l.kubelet(at.at("kubelet"))
	at.at("proxy", "http").must(webURLRule)
	at.at("proxy", "https").must(webURLRule)
	at.at("proxy", "noProxy").mustEach(noProxyRule)

	for _, disk := range at.at("disks").each() {
		s.Disks[disk.name] = l.disk(disk, s.Disks[disk.name])
	}
	for _, mount := range at.at("mounts").each() {
		mount.mustKey("the mount", sharedFolderRule)
		s.Mounts[mount.name] = v1.Mount{Source: l.path(mount.at("source")), ReadOnly: s.Mounts[mount.name].ReadOnly}
	}
	for _, service := range at.at("services").each() {
		l.service(service, s.Services[service.name])
	}
}

func (l *loader) registry(at location, r v1.Registry) v1.Registry {
	at.mustKey("the registry", registryRule)
	switch user, password, ca := at.at("username"), at.at("password"), at.at("caCertificate"); {
	case user.written() && !password.written():
		password.fail("username needs a password")
	case password.written() && !user.written():
		user.fail("password needs a username")
	case !user.written() && !ca.written():
		at.failKey("the registry needs a username and a password, a caCertificate, or all three")
	}
	at.at("username").must(func(text string) string { return unless(!strings.Contains(text, ":"), "cannot have a colon") })
	l.certificates(at.at("caCertificate"), &r.CACertificate)
	return r
}

func (l *loader) ssh(at location, s *v1.SSH) {
	at.at("user").must(loginRule)
	at.at("installerUser").must(loginRule)
	at.at("port").must(portRule)
	s.PrivateKey = l.keyPath(at.at("privateKey"))
	s.KnownHosts = l.path(at.at("knownHosts"))
	if s.Bastion != nil {
		at.at("bastion", "address").must(hostRule)
		at.at("bastion", "user").must(loginRule)
		at.at("bastion", "port").must(portRule)
		s.Bastion.PrivateKey = l.keyPath(at.at("bastion", "privateKey"))
	}
}

func (l *loader) keyPath(at location) string {
	at.must(func(text string) string {
		return unless(!strings.Contains(text, "PRIVATE KEY") && publicKeyRule(text) != "", "is a key: give the path of the private key's file")
	})
	return l.path(at)
}

func checkDNS(at location) {
	const mostServers = 3
	at.at("servers").mustEach(ipRule)
	if servers := at.at("servers").each(); len(servers) > mostServers {
		servers[mostServers].fail("servers: a host uses only its first three resolvers")
	}
	at.at("search").mustEach(domainRule)
	at.at("domain").must(domainRule)
}

func (l *loader) checkSysctls(all location) {
	needed := []string{"net.ipv4.ip_forward", "net.bridge.bridge-nf-call-iptables"}
	for _, at := range all.each() {
		at.mustKey("the sysctl", sysctlRule)
		switch value := strings.TrimSpace(at.text()); {
		case value == "":
			at.fail("%s needs a value", label(at.name))
		case value != "1" && l.InstallsKubernetes() && slices.Contains(needed, strings.ReplaceAll(at.name, "/", ".")):
			at.fail("Kubernetes needs %s to be 1", at.name)
		}
	}
}
