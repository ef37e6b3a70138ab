package config

import (
	"cmp"
	"path/filepath"
	"strings"

	v1 "github.com/strake-k8s/strake/api/v1"
)

// bundle leaves an unset source empty. It then means the source that the cluster already uses, which is not in the file.
func (l *loader) bundle() {
	if l.Managed {
		return
	}
	at, b := l.root.at("bundle"), &l.Bundle
	path := at.at("path")
	b.Path = l.path(path)
	b.Transfer = cmp.Or(b.Transfer, v1.TransferPush)

	if version := strings.TrimPrefix(l.Kubernetes.Version, "v"); b.From == v1.FromPackages && l.InstallsKubernetes() && Installs(version) {
		if err := CheckPackages(version); err != nil {
			at.at("from").fail("%s", err)
		}
	}

	conflict := ""
	if path.written() {
		conflict = "with bundle.path nothing is downloaded"
	} else if b.From == v1.FromPackages {
		conflict = "bundle.from says packages"
	}
	if conflict != "" && b.Transfer == v1.TransferDownload {
		at.at("transfer").fail("download is for an upstream bundle, and %s", conflict)
	}
	if conflict != "" && b.Mirrors != (v1.Mirrors{}) {
		at.at("mirrors").forbid("mirrors are for an upstream bundle, and %s", conflict)
	}
	at.at("mirrors", "binaries").must(webURLRule)
	at.at("mirrors", "images").must(registryPathRule)
	at.at("mirrors", "otherImages").must(registryPathRule)
	at.at("mirrors", "runtime").must(webURLRule)
	b.Mirrors.Runtime = strings.TrimRight(b.Mirrors.Runtime, "/")
	b.Mirrors.Binaries = strings.TrimRight(b.Mirrors.Binaries, "/")
	b.Mirrors.OtherImages = strings.TrimRight(b.Mirrors.OtherImages, "/")
	b.Mirrors.Images = strings.TrimRight(b.Mirrors.Images, "/")
}

func (l *loader) inventory() {
	if l.Inventory == nil {
		return
	}
	at := l.root.at("inventory", "path")
	l.Inventory.Path = l.path(at)
	if l.Inventory.Path == l.Path {
		at.fail("the inventory would overwrite this file: choose another path")
	}
	format := v1.InventoryINI
	if extension := filepath.Ext(l.Inventory.Path); extension == ".yaml" || extension == ".yml" {
		format = v1.InventoryYAML
	}
	l.Inventory.Format = cmp.Or(l.Inventory.Format, format)
}
