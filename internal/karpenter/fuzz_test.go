package karpenter_test

import (
	"errors"
	"testing"

	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/karpenter"
)

func FuzzValidate(f *testing.F) {
	f.Add(`apiVersion: karpenter.k8s.aws/v1
kind: EC2NodeClass
metadata: {name: a}
spec:
  role: nodes
  amiSelectorTerms: [{alias: al2023@latest}]
  subnetSelectorTerms: &terms [{tags: {team: a}}]
  securityGroupSelectorTerms: *terms
  blockDeviceMappings: [{deviceName: /dev/xvda, ebs: {volumeSize: 20Gi}}]
--- # the pool
apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: a}
spec:
  template:
    spec:
      nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: a}
      requirements: [{key: kubernetes.io/arch, operator: In, values: [amd64]}]
`)
	f.Fuzz(func(t *testing.T, text string) {
		err := karpenter.Validate("a.yaml", []byte(text))
		if _, placed := errors.AsType[config.Diagnostics](err); err != nil && !placed {
			t.Fatalf("the refusal has no position: %v", err)
		}
		if err == nil && !karpenter.IsManifests([]byte(text)) {
			t.Fatal("valid manifests would be taken for a cluster file")
		}
	})
}
