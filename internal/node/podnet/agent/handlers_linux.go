package agent

import (
	"context"
	"errors"
	"os"

	"github.com/google/nftables"

	"github.com/strake-k8s/strake/internal/node/podnet/policy"
	"github.com/strake-k8s/strake/internal/node/rpc"
	"github.com/strake-k8s/strake/internal/node/system"
)

// Handlers serves this package's methods.
func Handlers(system.Systemd) []rpc.Handler {
	return []rpc.Handler{
		rpc.Do(Check, func(context.Context, rpc.None) error { return check() }),
		rpc.Do(Remove, func(ctx context.Context, _ rpc.None) error { return errors.Join(removeNetwork(), removeFirewall(ctx)) }),
	}
}

// Forget clears what depends on the pod CIDR of a node that has left its cluster, and will get another if it joins
// again. It does nothing on a node without this pod network.
func Forget(ctx context.Context, systemd system.Systemd) error {
	if !system.Exists(UnitPath) {
		return nil
	}
	if err := systemd.Do(ctx, system.Stop, Unit); err != nil {
		return err
	}
	return errors.Join(removeNetwork(), systemd.Do(ctx, system.Start, Unit))
}

func removeNetwork() error {
	return errors.Join(system.Remove(cniPath), os.RemoveAll(leasesDir), deleteLink(bridgeName), deleteLink(linkName), new(policy.Table).Delete())
}

func removeFirewall(ctx context.Context) error {
	var conn nftables.Conn
	deleteNFTable(&conn)
	errs := []error{conn.Flush()}
	for _, chain := range (Config{}).iptablesChains() {
		chain.rules = nil
		errs = append(errs, chain.sync(ctx))
	}
	return errors.Join(errs...)
}

// RemoveKubeProxy removes what kube-proxy leaves in its modes nftables and ipvs, apart from IPVS's virtual servers.
func RemoveKubeProxy() error {
	var conn nftables.Conn
	tables, _ := conn.ListTables() // A kernel without nftables has none.
	for _, table := range tables {
		if table.Name == "kube-proxy" {
			conn.DelTable(table)
		}
	}
	return errors.Join(conn.Flush(), deleteLink("kube-ipvs0"))
}
