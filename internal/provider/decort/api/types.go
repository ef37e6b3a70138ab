package api

import (
	"cmp"
	"encoding/json"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// The statuses that Strake acts on. The others are transitions.
const (
	Modeled    = "MODELED"
	Created    = "CREATED"
	Enabled    = "ENABLED"
	Disabled   = "DISABLED"
	Deleting   = "DELETING"
	Deleted    = "DELETED"
	Destroying = "DESTROYING"
	Destroyed  = "DESTROYED"

	Started = "STARTED"
	Stopped = "STOPPED"
)

// Text is a value that some calls give as a string and others as a number.
type Text string

// UnmarshalJSON implements json.Unmarshaler.
func (t *Text) UnmarshalJSON(data []byte) error {
	*t = Text(unquote(data))
	return nil
}

// Cluster is what k8s/get returns.
type Cluster struct {
	ID            int    `json:"id"`
	Name          string `json:"name"`
	Status        string `json:"status"`
	TechStatus    string `json:"techStatus"`
	AccountID     int    `json:"accountId"`
	AccountName   string `json:"accountName"`
	RGID          int    `json:"rgId"`
	RGName        string `json:"rgName"`
	CIID          int    `json:"ciId"`
	CIName        string `json:"k8ciName"`
	NetworkPlugin string `json:"networkPlugin"`
	BServiceID    int    `json:"bserviceId"`
	LBID          int    `json:"lbId"`
	CreatedBy     string `json:"createdBy"`
	CreatedTime   int64  `json:"createdTime"`
	UpdatedBy     string `json:"updatedBy"`
	UpdatedTime   int64  `json:"updatedTime"`
	DeletedBy     string `json:"deletedBy"`
	DeletedTime   int64  `json:"deletedTime"`
	ACL           struct {
		Account []Right `json:"accountAcl"`
		Cluster []Right `json:"k8sAcl"`
		RG      []Right `json:"rgAcl"`
	} `json:"ACL"`
	Groups struct {
		Masters Group   `json:"masters"`
		Workers []Group `json:"workers"`
	} `json:"k8sGroups"`
}

// Running reports whether the cluster serves, and takes changes to its workers.
func (c *Cluster) Running() bool { return c.Status == Enabled && c.TechStatus == Started }

// Idle reports whether the cluster is in no transition. A status that is not known counts as one.
func (c *Cluster) Idle() bool {
	if c.Status == Enabled {
		return c.TechStatus == Started || c.TechStatus == Stopped
	}
	return slices.Contains([]string{Modeled, Created, Disabled, Deleted, Destroyed}, c.Status)
}

// Group returns the worker group of a name, or nil.
func (c *Cluster) Group(name string) *Group {
	if i := slices.IndexFunc(c.Groups.Workers, func(g Group) bool { return g.Name == name }); i >= 0 {
		return &c.Groups.Workers[i]
	}
	return nil
}

// Right is an entry of an ACL.
type Right struct {
	Explicit    bool   `json:"explicit"`
	GUID        Text   `json:"guid"`
	Right       string `json:"right"`
	Status      string `json:"status"`
	Type        string `json:"type"`
	UserGroupID string `json:"userGroupId"`
}

// Group is the masters, or a group of workers. RAM is in MB and Disk in GB.
type Group struct {
	ID          int      `json:"id"`
	GUID        Text     `json:"guid"`
	Name        string   `json:"name"`
	Num         int      `json:"num"`
	CPU         int      `json:"cpu"`
	RAM         int      `json:"ram"`
	Disk        int      `json:"disk"`
	Labels      []string `json:"labels"`
	Taints      []string `json:"taints"`
	Annotations []string `json:"annotations"`
	Nodes       []Node   `json:"detailedInfo"`
}

// OwnLabels returns the labels without the one that the platform adds.
func (g *Group) OwnLabels() []string {
	return slices.DeleteFunc(slices.Clone(g.Labels), func(label string) bool { return label == "workersGroupName="+g.Name })
}

// Node is a member of a group. Its ID is that of a compute.
type Node struct {
	ID         int    `json:"id"`
	Name       string `json:"name"`
	Status     string `json:"status"`
	TechStatus string `json:"techStatus"`
}

// Listing is an item of k8s/list, which has fields that k8s/get lacks.
type Listing struct {
	ID          int    `json:"id"`
	Name        string `json:"name"`
	Status      string `json:"status"`
	RGID        int    `json:"rgId"`
	Description string `json:"desc"`
	ExtNetID    int    `json:"extnetId"`
	CreatedTime int64  `json:"createdTime"`
	VINSID      int    `json:"vinsId"`
}

// CatalogItem is a k8ci.
type CatalogItem struct {
	ID      int      `json:"id"`
	Name    string   `json:"name"`
	Version string   `json:"version"`
	Status  string   `json:"status"`
	Plugins []string `json:"networkPlugins"`
	// The limits are 0 where the platform does not show them to a tenant.
	MaxMasters int `json:"maxMasterCount"`
	MaxWorkers int `json:"maxWorkerCount"`
}

// Balancer is a cluster's load balancer.
type Balancer struct {
	HA      bool   `json:"HAmode"`
	Shared  string `json:"frontendHAIP"`
	Primary struct {
		Address string `json:"frontendIp"`
	} `json:"primaryNode"`
}

// Address returns the one that clients connect to.
func (b Balancer) Address() string { return cmp.Or(b.Shared, b.Primary.Address) }

// Compute is a virtual machine.
type Compute struct {
	VINSAddress string `json:"natableVinsIp"`
	VINSNetwork string `json:"natableVinsNetwork"`
	Interfaces  []struct {
		Gateway string `json:"defGw"`
		Address string `json:"ipAddress"`
	} `json:"interfaces"`
}

// TaskID is an audit id.
type TaskID string

var taskShape = regexp.MustCompile(`^[\w-]+$`)

// Task is work that the platform does after it has answered.
type Task struct {
	Completed bool            `json:"completed"`
	Status    string          `json:"status"`
	Stage     string          `json:"stage"`
	Error     Text            `json:"error"`
	Result    json.RawMessage `json:"result"`
}

// Failure returns why the task failed, or "".
func (t Task) Failure() string {
	if t.Error == "" && t.Status != "ERROR" {
		return ""
	}
	return summarize(cmp.Or(string(t.Error), "it gives no reason"))
}

// Ended reports whether the task is over, either way.
func (t Task) Ended() bool { return t.Completed || t.Status == "OK" || t.Failure() != "" }

// ID returns that of what the task made, or 0.
func (t Task) ID() int {
	result := t.Result
	var items []json.RawMessage
	if json.Unmarshal(result, &items) == nil && len(items) > 0 {
		result = items[0]
	}
	id, _ := strconv.Atoi(strings.Trim(string(result), `"`))
	return id
}
