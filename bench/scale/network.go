package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os/exec"
)

// claimAddresses makes all of the sandbox's public addresses local, so that one listener answers for every host.
func claimAddresses(ctx context.Context) error {
	interfaces, err := net.Interfaces()
	if err != nil {
		return err
	}
	for _, i := range interfaces {
		if i.Flags&net.FlagUp != 0 && i.Flags&net.FlagLoopback == 0 {
			return errors.New("this adds routes and listens on port 22, so it needs a network of its own: run it as root under test/isolate")
		}
	}
	for _, prefix := range []string{"203.0.113.0/24", "192.0.2.0/24", "198.18.0.0/15"} {
		if out, err := exec.CommandContext(ctx, "ip", "route", "replace", "local", prefix, "dev", "lo").CombinedOutput(); err != nil {
			return fmt.Errorf("make %s local: %w: %s", prefix, err, out)
		}
	}
	return nil
}
