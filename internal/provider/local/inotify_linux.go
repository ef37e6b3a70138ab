package local

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/provider"
	"github.com/strake-k8s/strake/internal/provider/local/cgroup"
)

// The inotify instances that a machine holds. Root in every machine is this computer's root, so all share one limit.
const (
	// inotifyOfSystem is for systemd and its services.
	inotifyOfSystem = 6
	// inotifyOfNode is what a Kubernetes node holds on average, and leastInotifyOfNode what no kubelet starts without.
	inotifyOfNode, leastInotifyOfNode = 19, 8
	// Under cgroup v2, containerd also takes one for each container, and a pod has at least two.
	inotifyOfControlPlanePods, inotifyOfWorkerPods = 12, 7
)

// inotifyNeed is what the machines that are yet to start will take: likely is an estimate, and least is certain.
type inotifyNeed struct{ machines, likely, least int }

func inotifyNeedOf(c *config.Cluster, running map[string]bool) inotifyNeed {
	return estimateInotify(c, running, cgroup.Unified())
}

func estimateInotify(c *config.Cluster, running map[string]bool, cgroupV2 bool) (need inotifyNeed) {
	for _, node := range c.Nodes {
		if running[node.Name] || node.Skipped() {
			continue
		}
		need.machines++
		if !c.InstallsKubernetes() {
			need.likely += inotifyOfSystem
			continue
		}
		need.likely, need.least = need.likely+inotifyOfNode, need.least+leastInotifyOfNode
		if cgroupV2 && node.ControlPlane() {
			need.likely += inotifyOfControlPlanePods
		} else if cgroupV2 {
			need.likely += inotifyOfWorkerPods
		}
	}
	return need
}

// check compares the need with what is free, and reports whether a shortage is certain. A limit of 0 is unknown.
func (n inotifyNeed) check(limit, used int) (found provider.Finding, certain bool) {
	const subject = "inotify"
	if limit == 0 {
		return provider.Finding{Subject: subject, Detail: "its limit cannot be read"}, false
	}
	free := max(limit-used, 0)
	good := fmt.Sprintf("%d of %d instances are free", free, limit)
	bad := fmt.Sprintf("%s, and the machines that are to start take about %d; without them, kubelets and pods fail with \"too many open files\"", good, n.likely)
	// Twice the need leaves room for the user's pods.
	remedy := fmt.Sprintf("run `sysctl -w fs.inotify.max_user_instances=%d`", max(1024, 2*(used+n.likely)))
	return finding(subject, n.likely <= free, good, bad, remedy), n.least > free
}

// readInotify returns the limit on root's inotify instances, and how many its processes hold.
func readInotify() (limit, used int) {
	text, _ := os.ReadFile("/proc/sys/fs/inotify/max_user_instances")
	limit, _ = strconv.Atoi(strings.TrimSpace(string(text)))
	processes, _ := filepath.Glob("/proc/[0-9]*")
	for _, process := range processes {
		var stat unix.Stat_t
		if unix.Stat(process, &stat) != nil || stat.Uid != 0 {
			continue
		}
		files, _ := os.ReadDir(filepath.Join(process, "fd"))
		for _, file := range files {
			if target, _ := os.Readlink(filepath.Join(process, "fd", file.Name())); target == "anon_inode:inotify" {
				used++
			}
		}
	}
	return limit, used
}

// inotifyFinding is doctor's check. Machines that run have what they need, and are among those that use it.
func inotifyFinding(c *config.Cluster) provider.Finding {
	running := map[string]bool{}
	if root, err := rootFolder(); err == nil {
		l := &local{cluster: c, folder: filepath.Join(root, c.Name)}
		// The plan reports a damaged record.
		records, _ := l.readMachines()
		for _, record := range records {
			running[record.Node] = running[record.Node] || l.machine(record, nil).Running()
		}
	}
	found, _ := inotifyNeedOf(c, running).check(readInotify())
	return found
}
