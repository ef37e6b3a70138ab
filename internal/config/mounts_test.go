package config

import "testing"

func TestMountsKeepAwayFromWhatAMachineCleans(t *testing.T) {
	for _, path := range []string{
		"src", "/", "/src/", "/etc/kubernetes", "/var", "/var/lib/kubelet", "/var/lib/etcd/member", "/var/lib/local-path", "/var/log/pods",
		"/tmp", "/tmp/src", "/opt", "/opt/strake/kubernetes", "/home", "/home/dev", "/home/dev/.ssh", "/root/.ssh",
	} {
		if sharedFolderRule(path) == "" {
			t.Errorf("%s is accepted", path)
		}
	}
	for _, path := range []string{"/src", "/srv/my app", "/home/dev/project", "/var/www", "/opt/app", "/tmpl", "/usr/local/src"} {
		if objection := sharedFolderRule(path); objection != "" {
			t.Errorf("%s %s", path, objection)
		}
	}
}
