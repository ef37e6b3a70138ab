// Terraform-provider-strake is Strake as a provider for Terraform and OpenTofu.
package main

import (
	"context"
	"fmt"
	"os"

	"github.com/strake-k8s/strake/internal/provider/all"
	"github.com/strake-k8s/strake/internal/tfprovider"
)

func main() {
	if err := tfprovider.Serve(context.Background(), all.Providers()); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}
