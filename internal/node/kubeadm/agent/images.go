package agent

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/strake-k8s/strake/internal/node/stage/ctr"
)

// A manifest that was edited by hand may not be valid YAML, and its image still matters.
var imageLine = regexp.MustCompile(`(?m)^[ -]*image: *["']?([^\s"']+)`)

// firstImage returns a manifest's first image as it is written there, or "".
func firstImage(manifest string) string {
	if match := imageLine.FindSubmatch(readTrimmed(manifest)); match != nil {
		return string(match[1])
	}
	return ""
}

// imagesOf returns a manifest's images under the names that containerd gives them.
func imagesOf(manifest string) []string {
	var images []string
	for _, match := range imageLine.FindAllSubmatch(readTrimmed(manifest), -1) {
		images = append(images, containerdName(string(match[1])))
	}
	return images
}

// containerdName drops a tag that has a digest after it, and spells out Docker Hub.
func containerdName(image string) string {
	if name, digest, ok := strings.Cut(image, "@"); ok {
		if colon := strings.LastIndex(name, ":"); colon > strings.LastIndex(name, "/") {
			image = name[:colon] + "@" + digest
		}
	}
	switch registry, _, hasSlash := strings.Cut(image, "/"); {
	case !hasSlash:
		return "docker.io/library/" + image
	case registry != "localhost" && !strings.ContainsAny(registry, ".:"):
		return "docker.io/" + image
	}
	return image
}

// etcdNeverRan is true only on proof that no etcd has run but the one that was last seen to work. The kubelet keeps a
// pod's last container, even after it has exited. With no container left to tell, the new image has to be missing.
func etcdNeverRan(ctx context.Context) bool {
	used, err := ctr.SystemContainerImages(ctx, etcd)
	if err != nil {
		return false
	}
	if len(used) > 0 {
		known := imagesOf(copyOf(EtcdManifest))
		return !slices.ContainsFunc(used, func(image string) bool { return !slices.Contains(known, image) })
	}
	present, err := ctr.Images(ctx)
	return err == nil && !slices.ContainsFunc(imagesOf(EtcdManifest), func(image string) bool { return slices.Contains(present, image) })
}

// ensureImages pulls those that are missing, through the mirrors and the proxy that containerd has.
func (h handlers) ensureImages(ctx context.Context, images []string) error {
	if len(images) == 0 {
		return nil
	}
	present, err := ctr.Images(ctx)
	if err != nil {
		return err
	}
	for _, image := range images {
		if slices.Contains(present, image) {
			continue
		}
		if err := ctr.Pull(ctx, image, ctr.PullOptions{HostsDir: ctr.HostsDir, Env: h.containerdProxy(ctx)}); err != nil {
			return fmt.Errorf("%w\nthe image %s is not on this node and cannot be pulled, so no pod was stopped. "+
				"Correct its tag, or put it on the node", err, image)
		}
	}
	return nil
}

var proxyVariable = regexp.MustCompile(`^(?i)(https?|no)_proxy=`)

// containerdProxy returns the proxy variables of the running containerd, and none if it cannot be asked.
func (h handlers) containerdProxy(ctx context.Context) []string {
	unit, _ := h.systemd.Unit(ctx, "containerd.service")
	environment := strings.Split(string(readTrimmed(fmt.Sprintf("/proc/%d/environ", unit.MainPID))), "\x00")
	return slices.DeleteFunc(environment, func(variable string) bool { return !proxyVariable.MatchString(variable) })
}
