package formats_test

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/strake-k8s/strake/internal/importer"
	"github.com/strake-k8s/strake/internal/importer/importertest"
)

const (
	decortCluster = "resource \"decort_k8s\" \"a\" {\n  name = \"a\"\n  rg_id = 1\n  k8sci_id = 1\n  wg_name = \"work\"\n  %s\n}\n"
	smallRack     = "[kube_control_plane]\na ansible_host=192.0.2.9\n[all:vars]\n"
)

func TestEveryFormatLeavesOutADoubtfulScript(t *testing.T) {
	for _, command := range []string{
		"export DB_PASSWORD_PROD=swordfish", "mysql -u root -pswordfish", "sshpass -p swordfish true",
		"echo swordfish | docker login -u me --password-stdin", "curl -H 'X-Code: swordfish' https://a.invalid",
	} {
		line, whole := strconv.Quote(command), strconv.Quote("#!/bin/sh\n"+command)
		for _, test := range [][4]string{
			{"eksctl", "a.yaml", clusterConfig + "nodeGroups:\n- name: a\n  preBootstrapCommands:\n  - ls\n  - " + line, "the command on line 8"},
			{"pulumi", "a.yaml", program("nodeUserData: " + whole), "its line 2"},
			{"decort", "a.tf", fmt.Sprintf(decortCluster, "cloud_init = "+strconv.Quote("#cloud-config\nruncmd:\n- "+line)), "its line 3"},
		} {
			outcome{want: []string{"not imported: it may hold a secret", test[3], "!swordfish", "!userData:"}}.
				check(t, test[0], importertest.Write(t, test[1], test[2]))
		}
	}
}

func TestValuesAndFlagsThatMayBeSecretAreLeftOut(t *testing.T) {
	for _, values := range []string{
		"DB_PASSWORD_PROD: swordfish", "env: {ANY: swordfish}", "extraEnv: [{name: ANY, value: swordfish}]", "env: [ANY=swordfish]",
		"credentials: {any: swordfish}", "tokens: [{any: swordfish}]", "args: [-p, swordfish]", "command: [sh, -c, mysql -pswordfish]",
		`hook: "#!/bin/sh\nmysql -pswordfish"`, `conf: "a = 1\ndb_password_prod = swordfish"`, `conf: "a 1\nrequirepassword swordfish"`,
		"url: https://a.invalid/?t=swordfish", "db: me:swordfish@tcp(a)/b", "any: swordfishq8Zr2LmX0vTb7KpW4s", "header: Bearer swordfish",
	} {
		input := clusterConfig + "addons: [{name: x, configurationValues: " + strconv.Quote("{kept: word, "+values+"}") + "}]"
		outcome{want: []string{"not imported", "kept: word", "!swordfish"}}.check(t, "eksctl", importertest.Write(t, "a.yaml", input))
	}
	for _, test := range [][3]string{
		{"kubespray", "hosts.ini", smallRack + "kube_kubeadm_apiserver_extra_args={any: swordfish}"},
		{"decort", "a.tf", fmt.Sprintf(decortCluster, `cluster_config = jsonencode({apiServer = {extraArgs = {any = "swordfish"}}})`)},
		{"decort", "a.tf", fmt.Sprintf(decortCluster, `cluster_config = jsonencode({apiServer = {extraArgs = [{name = "any", value = "swordfish"}]}})`)},
		{"pulumi", "a.yaml", program("nodeGroupOptions: {kubeletExtraArgs: --any swordfish}")},
	} {
		outcome{want: []string{"not imported", "!swordfish"}}.check(t, test[0], importertest.Write(t, test[1], test[2]))
	}
}

func TestSettingsThatOnlyLookSecretAreKept(t *testing.T) {
	const issuer = "https://id.invalid/72f988bf-86f1-41af-91ab-2d7cd011db47/v2.0"
	input := smallRack + "kube_oidc_auth=true\nkube_oidc_url=" + issuer + "\nkube_oidc_client_id=0oa1b2c3d4e5f6g7h8i9\n" +
		"apiserver_loadbalancer_domain_name=master.internalservices.invalid\nkube_kubeadm_apiserver_extra_args={v: 2, authorization-mode: RBAC}"
	outcome{want: []string{issuer, "0oa1b2c3d4e5f6g7h8i9", "master.internalservices.invalid", "RBAC", "!not imported"}}.
		check(t, "kubespray", importertest.Write(t, "hosts.ini", input))
}

func TestRefusalsQuoteNoValue(t *testing.T) {
	for _, test := range [][3]string{
		{"eksctl", "a.yaml", clusterConfig + "a: *swordfish"},
		{"pulumi", "a.yaml", program("a: !swordfish")},
		{"provisioning", "a.yaml", "a: !swordfish x"},
		{"kubespray", "hosts.yaml", "all: {vars: {a: *swordfish}}"},
		{"kubespray", "a.tfvars", `a = "x%{swordfish}"`},
		{"decort", "a.tf", fmt.Sprintf(decortCluster, `desc = {for v in [1, 2] : "swordfish" => v}`)},
	} {
		i := format(test[0])
		if _, err := importer.Run(i.Format, importertest.Write(t, test[1], test[2]), i.Rules); err == nil || strings.Contains(err.Error(), "swordfish") {
			t.Errorf("%s gives %v", test[2], err)
		}
	}
}
