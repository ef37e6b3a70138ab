// Command build makes the guest that test/vm boots, unless it is there. Unlike the tests, it needs a route out.
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"

	"github.com/strake-k8s/strake/test/vm/guest"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := guest.Build(ctx, func(text string) { fmt.Fprintln(os.Stderr, text) })
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}
