package cli

import (
	"fmt"
	"os"

	"k8s.io/client-go/tools/clientcmd"

	"github.com/strake-k8s/strake/internal/app/overwrite"
	"github.com/strake-k8s/strake/internal/app/workspace"
)

// checkOutput checks the value of a flag that names a file to write.
func (inv *invocation) checkOutput(path string, kind overwrite.Kind) error {
	if path == "" {
		return nil
	}
	output, _ := os.Stat(path)
	if file, _ := os.Stat(inv.file); os.SameFile(output, file) {
		return fmt.Errorf("%s is the cluster file and is no %s: name another file to write", path, kind.Name)
	}
	if err := overwrite.Check(path, kind); err != nil {
		return fmt.Errorf("%w: name another file to write", err)
	}
	return nil
}

func (inv *invocation) checkBackupOutput(path string) error {
	keys, err := workspace.Identities()
	if err != nil {
		return err
	}
	return inv.checkOutput(path, overwrite.Backup(keys))
}

// checkKubeconfig checks the file that --merge writes.
func checkKubeconfig() error {
	if err := overwrite.Check(clientcmd.NewDefaultPathOptions().GetDefaultFilename(), overwrite.Kubeconfig); err != nil {
		return fmt.Errorf("%w: check KUBECONFIG", err)
	}
	return nil
}
