package config

import (
	"cmp"
	"path"
	"slices"
	"strings"
)

// sharedFolderRule keeps a folder of the user's computer away from all places where Strake, Kubernetes or systemd
// delete files or change their owner.
func sharedFolderRule(text string) string {
	cleaned := slices.ContainsFunc([]string{
		"/opt/cni", "/opt/containerd", "/opt/strake", "/tmp", "/usr/local/bin", "/usr/local/sbin",
		"/var/cache", "/var/lib", "/var/lock", "/var/log", "/var/run", "/var/tmp",
	}, func(folder string) bool { return strings.HasPrefix(text+"/", folder+"/") })
	login := path.Dir(text) == "/home" || strings.Contains(text+"/", "/.ssh/")
	return cmp.Or(mountRule(text), unless(!cleaned && !login, "is where the machine writes and deletes files of its own: use a path such as /src"))
}
