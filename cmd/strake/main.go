// Strake takes one file to a running Kubernetes cluster, and keeps it there.
package main

import (
	"os"

	"github.com/strake-k8s/strake/internal/cli"
	"github.com/strake-k8s/strake/internal/provider/all"
)

func main() {
	os.Exit(cli.Main(all.Providers()...))
}
