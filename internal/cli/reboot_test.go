package cli_test

import "testing"

func TestRebootsAndPersonalLoginsAreRefusedWithTheirCause(t *testing.T) {
	p := newProject(t, (&platform{}).definition())
	p.file("")
	for command, cause := range map[string]string{
		"kubeconfig --user ann":                        "--user does not work there",
		"kubeconfig --server https://a.invalid":        "--server does not work there",
		"kubeconfig --server a.invalid":                "--server takes https://",
		"kubeconfig --user=":                           `--user is ""`,
		"kubeconfig --user ann --group system:masters": "system:masters is refused",
		"kubeconfig --ttl 1h":                          "give --user too",
		"reboot --all":                                 "leaves that to its platform",
		"reboot":                                       "or give --all",
		"reboot --all a":                               "not both",
	} {
		p.run(1, command, cause)
	}
}
