package karpenter

import (
	"errors"
	"testing"

	"github.com/strake-k8s/strake/internal/config"
)

func FuzzValidate(f *testing.F) {
	f.Add(validClass + "--- # the pool\n" + validPool)
	f.Add(validClass + "  tags: &tags {team: a}\n  kubelet: {evictionHard: *tags}\n  blockDeviceMappings: [{deviceName: /dev/xvda, ebs: {volumeSize: 20Gi}}]\n")
	f.Fuzz(func(t *testing.T, text string) {
		err := Validate("a.yaml", []byte(text))
		if _, placed := errors.AsType[config.Diagnostics](err); err != nil && !placed {
			t.Fatalf("the refusal has no position: %v", err)
		}
		if err == nil && !IsManifests([]byte(text)) {
			t.Fatal("valid manifests would be taken for a cluster file")
		}
	})
}
