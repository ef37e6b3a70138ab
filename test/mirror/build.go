package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/gofrs/flock"

	"github.com/strake-k8s/strake/internal/release"
)

// The mirror has one real architecture.
const arch = "amd64"

const suitePart = "suite"

type builder struct {
	store
	// modules is the folder of the pinned modules.
	modules string
}

func build(ctx context.Context, source string, s store, parts []string) error {
	if runtime.GOOS != "linux" || runtime.GOARCH != arch {
		return errors.New("the mirror is built on Linux, on " + arch)
	}
	b := builder{store: s, modules: filepath.Join(source, "modules")}
	recipes := map[string]func() error{suitePart: func() error { return b.suite(ctx) }, awsPart: func() error { return b.awsController(ctx) }}
	all := []string{suitePart, awsPart}
	for _, r := range release.All() {
		if version := b.patch(r); version != "" {
			recipes[r.Minor], all = func() error { return b.release(ctx, r, version) }, append(all, r.Minor)
		}
	}
	recipes["newest"] = recipes[release.Newest().Minor]
	if len(parts) == 0 {
		parts = all
	}
	for i, part := range parts {
		if recipes[part] == nil {
			return fmt.Errorf("there is no part %q: use newest, %s", part, strings.Join(all, ", "))
		}
		if part == "newest" {
			parts[i] = release.Newest().Minor
		}
	}

	if err := os.MkdirAll(string(s), 0o755); err != nil {
		return err
	}
	lock := flock.New(filepath.Join(string(s), "lock"))
	if err := lock.Lock(); err != nil {
		return err
	}
	defer lock.Close()
	if err := b.dropStale(source); err != nil {
		return err
	}
	for _, part := range parts {
		if exists(s.served("parts", part)) {
			continue
		}
		log.Println("making", part)
		if err := recipes[part](); err != nil {
			return fmt.Errorf("%s: %w", part, err)
		}
		if err := create(s.served("parts", part), writeText("")); err != nil {
			return err
		}
	}
	return nil
}

// dropStale empties what is served if another source, or another table of releases, has made it. The programs stay, so
// making it again compiles only what has changed.
func (b builder) dropStale(source string) error {
	code, _ := filepath.Glob(filepath.Join(source, "*.*"))
	pins, _ := filepath.Glob(filepath.Join(b.modules, "*", "go.*"))
	if len(pins) == 0 {
		return fmt.Errorf("%s holds no modules", b.modules)
	}
	var table []string
	for _, r := range release.All() {
		table = append(table, fmt.Sprint(r.Patch, r.Etcd, r.CoreDNS, r.Pause, r.Busybox, r.Runtime, r.Crictl, r.Addons, r.AWSController))
	}
	recipe, err := digest(slices.Concat(code, pins), table...)
	if err != nil {
		return err
	}
	if made, _ := os.ReadFile(b.served("recipe")); string(made) == recipe {
		return nil
	}
	if err := os.RemoveAll(b.served()); err != nil {
		return err
	}
	return create(b.served("recipe"), writeText(recipe))
}
