package access

import (
	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/node/remote"
	"github.com/strake-k8s/strake/internal/provider"
)

// Route is what another SSH client needs to log in to a machine as Login does.
type Route struct {
	Endpoint
	// Bastion is nil where there is none.
	Bastion *Endpoint
}

// Endpoint is one sshd.
type Endpoint struct {
	Host string
	Port int
	User string
	// KeyFile is the user's own key, and Key the private key that Strake made. With neither, the usual keys serve.
	KeyFile, Key string
	// HostKeys is empty for a host that is neither known nor pinned.
	HostKeys remote.HostKeys
}

// Route returns the way to a machine. It contacts nothing.
func (a *Access) Route(node config.Node, m provider.Machine) (Route, error) {
	settings := a.settings(node, m)
	h := a.loginHop(settings, m)
	machine, err := a.endpoint(h, a.machineTrust(m, h))
	if err != nil || settings.Bastion == nil {
		return Route{Endpoint: machine}, err
	}
	h = bastionHop(settings)
	trust := a.bastionTrust(h)
	if node, through, own := a.ownBastion(settings); own {
		h = a.ownBastionHop(node, through)
		trust = a.machineTrust(through, h)
	}
	bastion, err := a.endpoint(h, trust)
	return Route{Endpoint: machine, Bastion: &bastion}, err
}

func (a *Access) endpoint(h hop, trust remote.Trust) (Endpoint, error) {
	keys, err := trust.Expected()
	endpoint := Endpoint{Host: h.host, Port: h.port, User: h.user, KeyFile: h.keyFile, HostKeys: keys}
	if h.keyFile == "" && !a.options.ExistingHosts {
		endpoint.Key, _ = SecretsTable.Get(a.options.Store, clientKeyRow)
	}
	return endpoint, err
}
