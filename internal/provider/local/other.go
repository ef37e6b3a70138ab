//go:build !linux

package local

import (
	"context"
	"fmt"
	"runtime"

	"github.com/strake-k8s/strake/internal/provider"
)

const linuxRemedy = "run Strake in a Linux virtual machine, or use another provider"

func needsLinux() error {
	return fmt.Errorf("the local provider needs Linux, and this is %s: %s", runtime.GOOS, linuxRemedy)
}

func open(provider.Env) (provider.Provider, error) { return nil, needsLinux() }

func prepare(context.Context, provider.Env, func(string)) error { return needsLinux() }

func list() ([]provider.Listed, error) { return nil, nil }

func recordFile(context.Context, provider.Env) error { return needsLinux() }

func doctor(context.Context, provider.Env) []provider.Finding {
	return []provider.Finding{{Subject: "system", Detail: "the local provider needs Linux, and this is " + runtime.GOOS, Remedy: linuxRemedy}}
}
