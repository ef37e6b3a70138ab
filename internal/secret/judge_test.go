package secret_test

import (
	"encoding/base64"
	"encoding/hex"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/strake-k8s/strake/internal/secret"
)

func TestNamedLooksAtTheWholeName(t *testing.T) {
	for _, name := range strings.Fields(`DB_PASSWORD_PROD SECRET_KEY_BASE GITHUB_TOKEN_RO MYSQL_PWD PGPASSWORD SSHPASS dbPass
		oidc-client-secret APIKey DD_API_KEY_2 STRIPE_KEY auth SENTRY_DSN SLACK_WEBHOOK_URL`) {
		if !secret.Named(name) {
			t.Errorf("%s is not taken for a secret's name", name)
		}
	}
	for _, name := range strings.Fields(`bypass secretName tokenTTL topologyKey key ssh_private_key_file imagePullSecrets
		authorization-mode PATH mapping publicKey`) {
		if secret.Named(name) {
			t.Errorf("%s is taken for a secret's name", name)
		}
	}
}

func TestRandomTellsGeneratedWordsFromNames(t *testing.T) {
	for _, text := range strings.Fields(`AWSLoadBalancerControllerIAMPolicy subnet-0123456789abcdef0 /dev/nvme10n1p1 c7gn.16xlarge
		TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256 602401143452.dkr.ecr.eu-west-1.amazonaws.com/eks/pause:3.5 NodeRestriction
		arn:aws:kms:eu-west-1:123456789012:key/1234abcd-12ab-34cd-56ef-1234567890ab imageGCHighThresholdPercent NoSchedule
		/sys/devices/system/cpu/cpu0/topology/thread_siblings_list EC2NodeClass`) {
		if secret.Random(text) {
			t.Errorf("%s is taken for generated", text)
		}
	}
	source, missed := rand.NewChaCha8([32]byte{}), 0
	for range 1000 {
		data := make([]byte, 30)
		_, _ = source.Read(data)
		for _, text := range []string{base64.StdEncoding.EncodeToString(data), hex.EncodeToString(data[:16])} {
			if !secret.Random(text) {
				missed++
			}
		}
	}
	if missed > 20 || !secret.Random("aHVudGVyMg==") {
		t.Errorf("%d of 2000 generated words are missed, or a short one in base64 is", missed)
	}
}
