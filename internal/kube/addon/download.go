package addon

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/kube/addon/chart"
	"github.com/strake-k8s/strake/internal/kube/addon/object"
	"github.com/strake-k8s/strake/internal/state/atomicfile"
)

// download is a manifest that the file names by URL. The cache keeps it under its checksum.
type download struct {
	address         *url.URL
	checksum, cache string
}

// downloadOf returns nil for a local path.
func downloadOf(manifest, cacheDir string) *download {
	address, err := url.Parse(manifest)
	if err != nil || !strings.Contains(manifest, "://") {
		return nil
	}
	checksum := strings.ToLower(strings.TrimPrefix(address.Fragment, "sha256="))
	return &download{address, checksum, filepath.Join(cacheDir, "manifests", checksum)}
}

func checksumOf(data []byte) string { return fmt.Sprintf("%x", sha256.Sum256(data)) }

func (d *download) cached() ([]byte, bool) {
	data, err := os.ReadFile(d.cache)
	return data, err == nil && checksumOf(data) == d.checksum
}

func (d *download) fetch(ctx context.Context) error {
	if _, ok := d.cached(); ok {
		return nil
	}
	data, err := chart.Fetch(ctx, d.address)
	if err != nil {
		return fmt.Errorf("getting a manifest that the cache lacks: %w", err)
	}
	if got := checksumOf(data); got != d.checksum {
		return fmt.Errorf("%s has the sha256 %s, and the file says %s: if you trust the new content, put its checksum in the file",
			chart.Public(d.address), got, d.checksum)
	}
	return atomicfile.Write(d.cache, data, 0o600)
}

// Download puts the manifests that the file names by URL into the cache, where Load finds them.
func Download(ctx context.Context, c *config.Cluster, cacheDir string) error {
	var errs []error
	for _, name := range slices.Sorted(maps.Keys(c.Addons)) {
		for _, manifest := range c.Addons[name].Manifests {
			if d := downloadOf(manifest, cacheDir); d != nil {
				if err := d.fetch(ctx); err != nil {
					errs = append(errs, fmt.Errorf("%w (add-on %s)", err, name))
				}
			}
		}
	}
	return errors.Join(errs...)
}

// readManifest also returns a name for messages, which has no login.
func readManifest(manifest, cacheDir string) (name string, objects []object.Object, err error) {
	d := downloadOf(manifest, cacheDir)
	if d == nil {
		objects, err = object.Read(manifest)
		return manifest, objects, err
	}
	name = chart.Public(d.address)
	data, ok := d.cached()
	if !ok {
		return name, nil, fmt.Errorf("%s is not in the cache: `strake plan` downloads it", name)
	}
	objects, err = object.Parse(name, data)
	return name, objects, err
}
