package main

import (
	"context"
	"errors"
	"path/filepath"
	"strings"

	oci "github.com/google/go-containerregistry/pkg/v1"

	"github.com/strake-k8s/strake/internal/release"
	"github.com/strake-k8s/strake/internal/release/bundle/rootfs"
)

const awsPart = "aws"

// addonImage is an image that holds one program, at the path which upstream's has it under.
type addonImage struct {
	module, modulePath string
	// program is the name that the compiler gives it.
	program         string
	repository, tag string
	entry           string
}

func addonImages(tags release.Addons) []addonImage {
	return []addonImage{
		{"metrics-server", "sigs.k8s.io/metrics-server", "metrics-server", "metrics-server/metrics-server", tags.MetricsServer, "/metrics-server"},
		{"local-path", "github.com/rancher/local-path-provisioner", "local-path-provisioner", "rancher/local-path-provisioner", tags.LocalPath, "/usr/bin/local-path-provisioner"},
		{"metallb", "go.universe.tf/metallb", "controller", "metallb/controller", tags.MetalLB, "/controller"},
		{"metallb", "go.universe.tf/metallb", "speaker", "metallb/speaker", tags.MetalLB, "/speaker"},
	}
}

func awsControllerImage() addonImage {
	const program = "aws-cloud-controller-manager"
	return addonImage{"cloud-provider-aws", "k8s.io/cloud-provider-aws", program, "provider-aws/cloud-controller-manager", release.Newest().AWSController, "/bin/" + program}
}

// addons adds the built-in add-ons of a cluster outside a cloud.
func (b builder) addons(ctx context.Context, root string, tags release.Addons) error {
	var errs []error
	for _, image := range addonImages(tags) {
		errs = append(errs, b.addon(ctx, root, image))
	}
	return errors.Join(errs...)
}

// awsController adds AWS's cloud controller. Its environment sends it to a simulator, which a test serves at that name
// and port, and keeps it from asking the metadata service.
func (b builder) awsController(ctx context.Context) error {
	root, err := b.debian(ctx)
	if err != nil {
		return err
	}
	return b.addon(ctx, root, awsControllerImage(), "AWS_EC2_METADATA_DISABLED=true", "AWS_ENDPOINT_URL=http://aws."+domain+":4566",
		"AWS_ACCESS_KEY_ID=controller-access-key", "AWS_SECRET_ACCESS_KEY=controller-secret-key")
}

func (b builder) addon(ctx context.Context, root string, image addonImage, env ...string) error {
	ref := image.repository + ":" + image.tag
	if exists(b.served("tags", image.repository, image.tag)) {
		return nil
	}
	dir, err := b.compile(ctx, goBuild{module: image.module, path: image.modulePath, version: strings.TrimPrefix(image.tag, "v")})
	if err != nil {
		return err
	}
	return b.putSimpleImage(root, ref, oci.Config{Entrypoint: []string{image.entry}, Env: env}, func(tree *rootfs.Tree) {
		tree.Program(image.entry, filepath.Join(dir, image.program))
	})
}
