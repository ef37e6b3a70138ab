package node

import (
	"bytes"
	"io"
	"mime"
	"mime/multipart"
	"net/mail"
	"net/netip"
	"reflect"
	"testing"

	"github.com/BurntSushi/toml"
	corev1 "k8s.io/api/core/v1"

	v1 "github.com/strake-k8s/strake/api/v1"
	"github.com/strake-k8s/strake/internal/testenv"
)

func boot(image Image) Boot {
	return Boot{
		Image: image, Join: &Cluster{Name: "demo", Endpoint: "https://api.invalid", CA: "Q0E=", Services: netip.MustParsePrefix("172.20.0.0/16")},
		Labels: map[string]string{"example.com/tier": "web"},
		Taints: []corev1.Taint{{Key: "a", Value: "1", Effect: "NoSchedule"}, {Key: "a", Effect: "NoExecute"}},
	}
}

func TestAL2023GetsNodeConfigsAndTheScriptAsParts(t *testing.T) {
	b := boot(Standard(v1.X8664))
	b.KubeletArgs, b.Extra = []string{"--v=2"}, "#!/bin/sh\n--\necho \"$HOME\"\n"
	b.Settings = map[string]any{"instance": map[string]any{"localStorage": map[string]any{"strategy": "RAID0"}}}
	data, err := b.UserData()
	testenv.Must(t, err)
	message, err := mail.ReadMessage(bytes.NewReader(data))
	testenv.Must(t, err)
	_, parameters, err := mime.ParseMediaType(message.Header.Get("Content-Type"))
	testenv.Must(t, err)
	parts := multipart.NewReader(message.Body, parameters["boundary"])
	const head = "apiVersion: node.eks.aws/v1alpha1\nkind: NodeConfig\nspec:\n"
	for _, want := range [][2]string{
		{"application/node.eks.aws", head + `  cluster:
    apiServerEndpoint: https://api.invalid
    certificateAuthority: Q0E=
    cidr: 172.20.0.0/16
    name: demo
  kubelet:
    flags:
    - --node-labels=example.com/tier=web
    - --register-with-taints=a=1:NoSchedule,a:NoExecute
    - --v=2
`},
		{"application/node.eks.aws", head + "  instance:\n    localStorage:\n      strategy: RAID0\n"},
		{"text/x-shellscript", b.Extra},
	} {
		part, err := parts.NextPart()
		testenv.Must(t, err)
		body, err := io.ReadAll(part)
		testenv.Must(t, err)
		if got := [2]string{part.Header.Get("Content-Type"), string(body)}; got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestBottlerocketGetsItsSettingsMerged(t *testing.T) {
	b := boot("BOTTLEROCKET_x86_64")
	b.Settings = map[string]any{"motd": "a\"\n[b]", "kubernetes": map[string]any{"max-pods": int64(20)}}
	data, err := b.UserData()
	testenv.Must(t, err)
	var got map[string]any
	testenv.Must(t, toml.Unmarshal(data, &got))
	want := map[string]any{"settings": map[string]any{"motd": "a\"\n[b]", "kubernetes": map[string]any{
		"cluster-name": "demo", "api-server": "https://api.invalid", "cluster-certificate": "Q0E=", "cluster-dns-ip": "172.20.0.10",
		"max-pods": int64(20), "node-labels": map[string]any{"example.com/tier": "web"},
		"node-taints": map[string]any{"a": []any{"1:NoSchedule", ":NoExecute"}},
	}}}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got\n%s", data)
	}
}

func TestImagesHaveTheirParameters(t *testing.T) {
	for image, want := range map[Image]string{
		Standard(ArchOf("g4dn.xlarge")): "eks/optimized-ami/1.34/amazon-linux-2023/x86_64/standard/recommended",
		Standard(ArchOf("c7gn.large")):  "eks/optimized-ami/1.34/amazon-linux-2023/arm64/standard/recommended",
		"AL2023_ARM_64_NVIDIA":          "eks/optimized-ami/1.34/amazon-linux-2023/arm64/nvidia/recommended",
		"BOTTLEROCKET_ARM_64":           "bottlerocket/aws-k8s-1.34/arm64/latest",
		"BOTTLEROCKET_x86_64_FIPS":      "bottlerocket/aws-k8s-1.34-fips/x86_64/latest",
	} {
		if got := image.Parameter("1.34"); got != "/aws/service/"+want+"/image_id" {
			t.Errorf("%s has %s", image, got)
		}
	}
}
