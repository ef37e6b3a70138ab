package cluster

import (
	"context"
	"fmt"

	v1 "github.com/strake-k8s/strake/api/v1"
	"github.com/strake-k8s/strake/internal/cluster/ops"
	"github.com/strake-k8s/strake/internal/cluster/records"
	"github.com/strake-k8s/strake/internal/cluster/selfmanaged"
	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/kube"
)

// Status reads the condition of the cluster and of each node.
func (c *Cluster) Status(ctx context.Context) (*Status, error) { return c.backend.Status(ctx) }

// Verify proves pod traffic, Services, DNS, logs and exec with real pods.
func (c *Cluster) Verify(ctx context.Context, step *engine.Step, report func(kube.Check)) error {
	return c.backend.Verify(ctx, step, report)
}

// Kubeconfig returns an administrator's kubeconfig, or a person's.
func (c *Cluster) Kubeconfig(ctx context.Context, request KubeconfigRequest) (Kubeconfig, error) {
	if err := request.Check(); err != nil {
		return Kubeconfig{}, err
	}
	return c.backend.Kubeconfig(ctx, request)
}

// Recover rebuilds the state, in the store that the cluster was opened with, from tags and hosts. It changes neither.
func (c *Cluster) Recover(ctx context.Context) (Recovery, error) { return c.backend.Recover(ctx) }

// needMachines refuses, for a managed cluster, work that is done on machines.
func (c *Cluster) needMachines() error {
	if !c.Provider.Managed {
		return nil
	}
	return fmt.Errorf("this command is for clusters whose machines Strake sets up itself, and the %s provider leaves that "+
		"to its platform. `strake kubeconfig` gives access to the cluster", c.File.ProviderName)
}

// selfManaged returns the backend for a command that a managed cluster does not have.
func (c *Cluster) selfManaged() (*selfmanaged.Cluster, error) {
	backend, _ := c.backend.(*selfmanaged.Cluster)
	return backend, c.needMachines()
}

// Inventory returns an Ansible inventory of the nodes that have machines. It contacts none.
func (c *Cluster) Inventory(ctx context.Context, format v1.InventoryFormat) ([]byte, error) {
	backend, err := c.selfManaged()
	if err != nil {
		return nil, err
	}
	return backend.Inventory(ctx, format)
}

// Certificates reads the certificates from the nodes' files. It needs no API.
func (c *Cluster) Certificates(ctx context.Context) (*CertificateReport, error) {
	backend, err := c.selfManaged()
	if err != nil {
		return nil, err
	}
	return backend.Certificates(ctx)
}

// BackupRecipients returns whom Backup encrypts for: the file's backup.recipients and those given, or else the state's.
func (c *Cluster) BackupRecipients(given []string) []string {
	return ops.BackupRecipients(c.File, c.Store, given)
}

// Backup writes a snapshot of etcd and the PKI to path, encrypted for BackupRecipients.
func (c *Cluster) Backup(ctx context.Context, path string, recipients []string) error {
	backend, err := c.selfManaged()
	if err != nil {
		return err
	}
	return backend.Backup(ctx, path, c.BackupRecipients(recipients))
}

// MovePool records that the file has renamed a pool, so that its nodes keep their names and machines.
func (c *Cluster) MovePool(from, to string) error {
	if err := c.needMachines(); err != nil {
		return err
	}
	return records.MovePool(c.File, c.Store, from, to)
}
