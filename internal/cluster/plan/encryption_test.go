package plan

import (
	"errors"
	"strings"
	"testing"

	st "github.com/strake-k8s/strake/internal/cluster/snapshottest"
	"github.com/strake-k8s/strake/internal/testenv"
)

const (
	unprotected = st.V134 + ", secretsEncryption: false, apiServer: {audit: false}"
	ownFlags    = ", kubeadm: {cluster: {apiServer: {extraArgs: [{name: encryption-provider-config, value: /a}, {name: audit-policy-file, value: /b}]}}}"
)

func TestOnlyANewClusterGetsEncryptionAndAuditUnasked(t *testing.T) {
	if values := empty(t).Settings(st.HA()).ControlPlane(); !values.Encrypts() || !values.Audits() {
		t.Errorf("a new cluster has %v", values)
	}
	older := running(t, st.HAWith(unprotected))
	older.expect(st.HA())
	wantWarning(t, older.plan(st.HA()), "`secretsEncryption: true` and `apiServer: {audit: true}`")
	older.expect(st.HAWith(st.V134+", secretsEncryption: true"),
		"update cluster/demo", "update controlplane/c1", "update controlplane/c2", "update controlplane/c3", "update encryption/demo")
}

func TestTheUsersOwnFlagsWinButNeverHideAKey(t *testing.T) {
	own := st.HAWith(st.V134 + ownFlags)
	if values := empty(t).Settings(own).ControlPlane().String(); strings.Contains(values, "audit-log") || strings.Contains(values, "encryption.json") {
		t.Errorf("beside the user's flags are %s", values)
	}
	asked := st.HAWith(st.V134 + ", secretsEncryption: true" + ownFlags)
	running(t, own).expect(asked)
	wantWarning(t, running(t, own).plan(asked), "secretsEncryption has no effect")
	running(t, st.HA()).refuses(own, request{}, "Apply `secretsEncryption: false` without that flag first")
	running(t, own).refuses(st.HAWith(st.V134+", secretsEncryption: true"), request{}, "Decrypt them")
}

func TestKeysChangeOnlyWhereEveryAPIServerCanFollow(t *testing.T) {
	skipping := strings.Replace(st.HA(), "c3: {}", "c3: {skip: true}", 1)
	for want, text := range map[string][2]string{
		"c3 is skipped":       {st.HA(), skipping},
		"no key to rotate":    {st.HAWith(unprotected), st.HA()},
		"are yours to rotate": {st.HAWith(st.V134 + ownFlags), st.HAWith(st.V134 + ownFlags)},
	} {
		_, snapshot := running(t, text[0]).MustObserve(text[1])
		_, err := Rotation(snapshot)
		testenv.WantError(t, err, want)
	}

	s := running(t, st.HA())
	s.Hosts["c2"].Status.Keys.Written = nil
	s.expect(st.HA(), "update encryption/demo")
	s.refuses(skipping, request{}, "c3 is skipped")
	s.Hosts["c2"].Status.Keys.Err = errors.New("edited")
	s.expect(st.HA())
	wantWarning(t, s.plan(st.HA()), "not compared with the file: on c2")
}
