package api

import (
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"net/url"
	"strconv"
	"strings"
)

// Size describes the machines of a group. RAM is in MB and Disk in GB; a Disk of 0 is the image's size.
type Size struct {
	Num, CPU, RAM, Disk int
	// SEP is a storage endpoint, and SEPPool a pool of it.
	SEP     int
	SEPPool string
}

// NewGroup is a group of workers to make.
type NewGroup struct {
	Name string
	Size
	Labels, Taints, Annotations []string
	UserData                    string
}

// Documents are the five parts of kubeadm's configuration, as JSON.
type Documents struct{ Init, Cluster, Join, Kubelet, KubeProxy string }

// NewCluster is a cluster to make, but for its workers.
type NewCluster struct {
	Name, Description          string
	ResourceGroup, CatalogItem int
	Plugin                     string
	Masters                    Size
	// With 0 the platform chooses the external network, and makes a ViNS.
	ExternalNetwork, VINS int
	ExternalOnly          bool
	Balancer, HA          bool
	Sysctls               []map[string]string
	SANs                  []string
	Documents             Documents
	OIDCCertificate       string
}

// form leaves out what is empty, as the platform would.
type form url.Values

func (f form) text(name string, values ...string) {
	for _, value := range values {
		if value != "" {
			f[name] = append(f[name], value)
		}
	}
}

func (f form) number(name string, n int) { f.text(name, strconv.Itoa(n)) }
func (f form) flag(name string, on bool) { f.text(name, strconv.FormatBool(on)) }

func (f form) objects(name string, objects []map[string]string) {
	for _, object := range objects {
		data, _ := json.Marshal(object) // A map of strings always encodes.
		f.text(name, string(data))
	}
}

func (f form) size(prefix string, size Size) {
	f.number(prefix+"Num", size.Num)
	f.number(prefix+"Cpu", size.CPU)
	f.number(prefix+"Ram", size.RAM)
	f.number(prefix+"Disk", size.Disk)
	if size.SEP != 0 {
		f.number(prefix+"SepId", size.SEP)
	}
	f.text(prefix+"SepPool", size.SEPPool)
}

func (f form) group(nameKey string, group NewGroup) {
	f.text(nameKey, group.Name)
	f.size("worker", group.Size)
	f.text("labels", group.Labels...)
	for _, taint := range group.Taints {
		// The platform documents only key=value:Effect.
		if !strings.Contains(taint, "=") {
			taint = strings.Replace(taint, ":", "=:", 1)
		}
		f.text("taints", taint)
	}
	f.text("annotations", group.Annotations...)
	f.text("userData", group.UserData)
}

// Create begins a cluster with its first group of workers. It has no idempotency key.
func (c *Client) Create(ctx context.Context, cluster NewCluster, first NewGroup) (TaskID, error) {
	f := form{}
	f.text("name", cluster.Name)
	f.text("desc", cluster.Description)
	f.number("rgId", cluster.ResourceGroup)
	f.number("k8ciId", cluster.CatalogItem)
	f.text("networkPlugin", cluster.Plugin)
	f.size("master", cluster.Masters)
	f.group("workerGroupName", first)
	f.number("extnetId", cluster.ExternalNetwork)
	if cluster.VINS != 0 {
		f.number("vinsId", cluster.VINS)
	}
	f.flag("extnetOnly", cluster.ExternalOnly)
	f.flag("withLB", cluster.Balancer)
	f.flag("highlyAvailableLB", cluster.HA)
	f.objects("lbSysctlParams", cluster.Sysctls)
	f.text("additionalSANs", cluster.SANs...)
	f.text("initConfiguration", cluster.Documents.Init)
	f.text("clusterConfiguration", cluster.Documents.Cluster)
	f.text("joinConfiguration", cluster.Documents.Join)
	f.text("kubeletConfiguration", cluster.Documents.Kubelet)
	f.text("kubeProxyConfiguration", cluster.Documents.KubeProxy)
	f.text("oidcCertificate", cluster.OIDCCertificate)
	return c.write(ctx, "k8s/create", url.Values(f), asMultipart)
}

// Change is a write to a cluster that exists.
type Change struct {
	method string
	values form
}

func change(method string) Change { return Change{method, form{}} }

func groupChange(method string, group int) Change {
	c := change(method)
	c.values.number("workersGroupId", group)
	return c
}

// Send makes a change. Any write may be answered with a task.
func (c *Client) Send(ctx context.Context, cluster int, change Change) (TaskID, error) {
	change.values["k8sId"] = []string{strconv.Itoa(cluster)}
	return c.write(ctx, "k8s/"+change.method, url.Values(change.values), asForm)
}

// Restore takes a cluster out of the recycle bin, and leaves it disabled.
func Restore() Change { return change("restore") }

// Enable opens a cluster to operations.
func Enable() Change { return change("enable") }

// Start starts a cluster's machines.
func Start() Change { return change("start") }

// Stop stops them.
func Stop() Change { return change("stop") }

// Update sets the name and the description. An empty one stays as it is.
func Update(name, description string) Change {
	c := change("update")
	c.values.text("name", name)
	c.values.text("desc", description)
	return c
}

// Delete removes a cluster for good, or moves it to the recycle bin.
func Delete(permanently bool) Change {
	c := change("delete")
	c.values.flag("permanently", permanently)
	return c
}

// AddGroup adds a group of workers.
func AddGroup(group NewGroup) Change {
	c := change("workersGroupAdd")
	c.values.group("name", group)
	return c
}

// DeleteGroup removes a group with its workers.
func DeleteGroup(group int) Change { return groupChange("workersGroupDelete", group) }

// AddWorkers adds n more, so it must not be repeated.
func AddWorkers(group, n int) Change {
	c := groupChange("workerAdd", group)
	c.values.number("num", n)
	return c
}

// DeleteWorker removes one worker.
func DeleteWorker(group, compute int) Change {
	c := groupChange("deleteWorkerFromGroup", group)
	c.values.number("workerId", compute)
	return c
}

// SetUserData sets what a group's future workers get.
func SetUserData(group int, userData string) Change {
	c := groupChange("updateWorkerNodesMetaData", group)
	// The platform takes an empty value for a missing one.
	c.values.text("userData", cmp.Or(userData, "{}"))
	return c
}

// SetSysctls sets those of a load balancer.
func (c *Client) SetSysctls(ctx context.Context, balancer int, sysctls []map[string]string) (TaskID, error) {
	f := form{}
	f.number("lbId", balancer)
	if f.objects("sysctlParams", sysctls); len(sysctls) == 0 {
		f.text("sysctlParams", "[]")
	}
	task, err := c.write(ctx, "lb/updateSysctParams", url.Values(f), asForm)
	if Is(err, http.StatusNotFound) {
		// Later releases correct the spelling.
		return c.write(ctx, "lb/updateSysctlParams", url.Values(f), asForm)
	}
	return task, err
}
