package cluster

import "github.com/strake-k8s/strake/internal/release/bundle"

// Offline is Open for rendering and for bundles. It leaves the provider closed, so it needs no credentials, and the
// result needs no Close.
func Offline(options Options) *Cluster {
	options.File = withArchiveImage(withPoolAliases(options.File, options.Store))
	maskPasswords(options.File, options.Redactor)
	return &Cluster{Options: options, bundles: bundle.NewStore(options.CacheDir, options.File)}
}
