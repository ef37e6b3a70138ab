package agent

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"

	"github.com/strake-k8s/strake/internal/node/system"
)

const (
	cniPath    = "/etc/cni/net.d/10-strake.conflist"
	leasesDir  = "/var/lib/cni/networks/strake"
	bridgeName = "cni0"
)

// cniVersion is the latest that Ubuntu 22.04's plugins know.
const cniVersion = "0.4.0"

const cniTemplate = `{
  "cniVersion": "` + cniVersion + `",
  "name": "strake",
  "plugins": [
    {
      "type": "bridge", "bridge": "` + bridgeName + `", "mtu": %d,
      "isDefaultGateway": true, "forceAddress": true, "hairpinMode": true,
      "ipam": {"type": "host-local", "ranges": [[{"subnet": "%s"}]]}
    },
    {"type": "` + PluginName + `"},
    {"type": "portmap", "capabilities": {"portMappings": true}}
  ]
}
`

func syncCNI(own netip.Prefix, mtu int) error {
	if !own.IsValid() {
		return nil
	}
	want := fmt.Appendf(nil, cniTemplate, mtu, own)
	if have, err := os.ReadFile(cniPath); err == nil && bytes.Equal(have, want) {
		return nil
	}
	if err := os.MkdirAll(filepath.Dir(cniPath), 0o755); err != nil {
		return err
	}
	return system.WriteFile(cniPath, want, 0o644)
}

// configuredCIDR returns the pod CIDR in the CNI configuration. It is invalid if there is none, or the file is damaged.
func configuredCIDR() netip.Prefix {
	var list struct {
		Plugins []struct {
			IPAM struct {
				Ranges [1][1]struct{ Subnet netip.Prefix }
			}
		}
	}
	text, err := os.ReadFile(cniPath)
	if err != nil || json.Unmarshal(text, &list) != nil || len(list.Plugins) == 0 {
		return netip.Prefix{}
	}
	return ipv4CIDR(list.Plugins[0].IPAM.Ranges[0][0].Subnet)
}

// ipv4CIDR returns the network of an IPv4 prefix, and an invalid prefix for any other.
func ipv4CIDR(prefix netip.Prefix) netip.Prefix {
	if !prefix.Addr().Is4() {
		return netip.Prefix{}
	}
	return prefix.Masked()
}
