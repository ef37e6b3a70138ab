// Strake takes one file to a running Kubernetes cluster, and keeps it there.
package main

import (
	"os"
	"runtime/debug"

	"github.com/strake-k8s/strake/internal/cli"
	"github.com/strake-k8s/strake/internal/providers"
)

func main() {
	// Past this the collector runs more often, where it would let the heap of a very large cluster double.
	if os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(384 << 20)
	}
	os.Exit(cli.Main(providers.All()...))
}
