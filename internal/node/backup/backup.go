// Package backup has the control planes make backups on a schedule.
package backup

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/net/http/httpproxy"

	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/kube/backup/archive"
	"github.com/strake-k8s/strake/internal/node/backup/agent"
	"github.com/strake-k8s/strake/internal/node/host"
	"github.com/strake-k8s/strake/internal/node/rpc"
	"github.com/strake-k8s/strake/internal/node/system"
)

// The agent is root, because only root can read the cluster's keys, and its folder may lie below a user's. It yields
// to etcd, whose disk it may share.
const unit = `[Unit]
Description=Scheduled backups of the cluster
StartLimitIntervalSec=0
After=network-online.target
RequiresMountsFor=%[1]s

[Service]
ExecStart=` + system.Program + ` backup
Restart=always
RestartSec=5
Environment=GOMAXPROCS=2 GOGC=50
Nice=10
IOSchedulingClass=best-effort
IOSchedulingPriority=7
UMask=0077
CapabilityBoundingSet=CAP_DAC_READ_SEARCH
NoNewPrivileges=yes
ProtectSystem=strict
ProtectHome=read-only
ReadWritePaths=%[1]s
RestrictAddressFamilies=AF_INET AF_INET6 AF_UNIX
SystemCallFilter=@system-service
SystemCallErrorNumber=EPERM

[Install]
WantedBy=multi-user.target
`

// Folder returns the one in which each control plane has the backups of clusters of the file's name.
func Folder(file *config.Cluster) string { return path.Join(file.Backup.Folder, file.Name) }

// Bucket is Folder for a file with backup.s3.
func Bucket(file *config.Cluster) agent.Bucket {
	s3 := file.Backup.S3
	return agent.Bucket{Name: s3.Bucket, Region: s3.Region, Endpoint: s3.Endpoint, Prefix: file.BackupPrefix()}
}

// Place names the folder or the bucket for the user.
func Place(file *config.Cluster) string {
	if file.Backup.S3 == nil {
		return Folder(file)
	}
	return Bucket(file).String()
}

// Destination returns where a node puts the backups of the cluster with that id.
func Destination(file *config.Cluster, node config.Node, id string) agent.Destination {
	if file.Backup.S3 == nil {
		return agent.Destination{Folder: Folder(file), ID: id}
	}
	bucket := Bucket(file)
	bucket.Proxy = httpproxy.Config{HTTPProxy: node.Proxy.HTTP, HTTPSProxy: node.Proxy.HTTPS, NoProxy: strings.Join(node.Proxy.NoProxy, ",")}
	return agent.Destination{Bucket: bucket, ID: id}
}

// Part is the schedule on one control plane. It makes no backup until agent.Enable.
func Part(file *config.Cluster, node config.Node, id string) host.Part {
	b, folders := file.Backup, []string{agent.Dir}
	settings := agent.Config{
		Cluster: file.Name, Schedule: b.Schedule, Keep: *b.Keep, Destination: Destination(file, node, id),
		// Whoever can read the state can also restore.
		Recipients: archive.Extend(b.Recipients, file.State.Recipients),
	}
	var disks []engine.Address
	if b.S3 == nil {
		folders = append(folders, Folder(file))
	}
	for _, name := range slices.Sorted(maps.Keys(node.Disks)) {
		disks = append(disks, engine.At("disk", node.Name, name))
	}
	encoded, _ := json.Marshal(settings) // Strings and numbers always encode.
	return host.Part{
		Address: engine.At("backup", node.Name), Needs: disks,
		Fields: map[string]string{"schedule": b.Schedule, "keep": strconv.Itoa(*b.Keep), "to": Place(file), "recipients": strings.Join(settings.Recipients, ", ")},
		Files: []host.File{
			{Path: "/etc/systemd/system/" + agent.Unit, Content: fmt.Appendf(nil, unit, strings.Join(folders, " "))},
			// The proxy's URL may have a password.
			{Path: agent.ConfigPath, Content: encoded, Mode: 0o600},
		},
		Units: []string{agent.Unit}, OwnUnits: true,
		Setup:    []rpc.Invocation{agent.MakeFolders.With(folders)},
		Verify:   []rpc.Invocation{agent.CheckFolders.With(folders)},
		Teardown: []rpc.Invocation{agent.Forget.With(rpc.None{})},
	}
}

// Section reads a node's agent.Report along with its other facts.
func Section() rpc.Invocation { return agent.Survey.With(rpc.None{}) }

// ReportIn returns what Section has read. It is zero for a node that has not been read.
func ReportIn(facts *host.Facts) agent.Report {
	report, _ := host.SectionIn(facts, agent.Survey) // Both sides have the same type.
	return report
}

// KeyItem hands the key that other control planes have, if they have one, to one that lacks it. That cannot wait for
// the end of the apply, by which the others may have been replaced.
func KeyItem(node string, facts *host.Facts, others agent.Key) host.Item {
	item := host.Item{Address: engine.At("backup-key", node), Needs: []engine.Address{engine.At("backup", node)}, Change: keyChange(others)}
	if ReportIn(facts).Key == (agent.Key{}) && others != (agent.Key{}) {
		item.Diff = engine.Diff{Action: engine.Create, Reason: "it gets the key with which the other control planes store backups"}
	}
	return item
}

type keyChange agent.Key

func (c keyChange) Apply(ctx context.Context, _ *engine.Step, node rpc.Caller) error {
	_, err := agent.KeepKey.Call(ctx, node, agent.Key(c))
	return err
}
