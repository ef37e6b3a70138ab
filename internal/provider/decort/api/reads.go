package api

import (
	"context"
	"net/http"
	"net/url"
	"slices"
	"strconv"
)

func byID(name string, id int) url.Values { return url.Values{name: {strconv.Itoa(id)}} }

// Cluster reads a cluster. One that the platform has forgotten has the status Destroyed.
func (c *Client) Cluster(ctx context.Context, id int) (*Cluster, error) {
	cluster, err := get[Cluster](ctx, c, "k8s/get", byID("k8sId", id))
	if Is(err, http.StatusNotFound) {
		// A wrong URL is a 404 too, so only a listing proves that the cluster is gone.
		listing, listErr := c.Listing(ctx, id)
		if listErr != nil {
			return nil, listErr
		}
		if listing.Status == Destroyed || listing.Status == Deleted {
			return &Cluster{ID: id, Name: listing.Name, RGID: listing.RGID, Status: listing.Status, CreatedTime: listing.CreatedTime}, nil
		}
	}
	if err != nil {
		return nil, err
	}
	return &cluster, nil
}

// Listing returns a cluster's entry in the list. Without one, its status is Destroyed.
func (c *Client) Listing(ctx context.Context, id int) (Listing, error) {
	all, err := list[Listing](ctx, c, "k8s/list", url.Values{"by_id": {strconv.Itoa(id)}, "includedeleted": {"true"}})
	if i := slices.IndexFunc(all, func(l Listing) bool { return l.ID == id }); i >= 0 {
		return all[i], nil
	}
	return Listing{ID: id, Status: Destroyed}, err
}

// Clusters returns all that the caller can see, those in the recycle bin too, oldest first.
func (c *Client) Clusters(ctx context.Context) ([]Listing, error) {
	return c.clusters(ctx, url.Values{})
}

// Named returns those of Clusters that have a name and are in a resource group.
func (c *Client) Named(ctx context.Context, resourceGroup int, name string) ([]Listing, error) {
	all, err := c.clusters(ctx, url.Values{"name": {name}, "rgId": {strconv.Itoa(resourceGroup)}})
	return slices.DeleteFunc(all, func(l Listing) bool { return l.Name != name || l.RGID != resourceGroup }), err
}

func (c *Client) clusters(ctx context.Context, filter url.Values) ([]Listing, error) {
	filter.Set("includedeleted", "true")
	all, err := list[Listing](ctx, c, "k8s/list", filter)
	slices.SortFunc(all, func(a, b Listing) int { return a.ID - b.ID })
	return slices.DeleteFunc(all, func(l Listing) bool { return l.Status == Destroyed }), err
}

// Kubeconfig returns that of a running cluster.
func (c *Client) Kubeconfig(ctx context.Context, id int) (string, error) {
	reply, err := c.call(ctx, c.reads, "k8s/getConfig", byID("k8sId", id), asForm)
	if err != nil {
		return "", err
	}
	return unquote(reply) + "\n", nil
}

// Task reads a task.
func (c *Client) Task(ctx context.Context, id TaskID) (Task, error) {
	task, err := get[Task](ctx, c, "tasks/get", url.Values{"auditId": {string(id)}})
	task.Stage, task.Error = c.redactor.Redact(task.Stage), Text(c.redactor.Redact(string(task.Error)))
	return task, err
}

// Busy reports whether any task of the caller's is running.
func (c *Client) Busy(ctx context.Context) (bool, error) {
	tasks, err := list[Task](ctx, c, "tasks/list", nil)
	return slices.ContainsFunc(tasks, func(t Task) bool { return !t.Ended() }), err
}

// Catalog returns the catalogue's items, the disabled ones too.
func (c *Client) Catalog(ctx context.Context) ([]CatalogItem, error) {
	return list[CatalogItem](ctx, c, "k8ci/list", url.Values{"includeDisabled": {"true"}})
}

// Balancer reads a load balancer.
func (c *Client) Balancer(ctx context.Context, id int) (Balancer, error) {
	return get[Balancer](ctx, c, "lb/get", byID("lbId", id))
}

// Compute reads a machine.
func (c *Client) Compute(ctx context.Context, id int) (Compute, error) {
	return get[Compute](ctx, c, "compute/get", byID("computeId", id))
}

// Object is something that a cluster depends on.
type Object struct {
	Status string `json:"status"`
}

// ResourceGroup reads a resource group.
func (c *Client) ResourceGroup(ctx context.Context, id int) (Object, error) {
	return get[Object](ctx, c, "rg/get", byID("rgId", id))
}

// ExternalNetwork reads an external network.
func (c *Client) ExternalNetwork(ctx context.Context, id int) (Object, error) {
	return get[Object](ctx, c, "extnet/get", byID("net_id", id))
}

// VINS reads a private network.
func (c *Client) VINS(ctx context.Context, id int) (Object, error) {
	return get[Object](ctx, c, "vins/get", byID("vinsId", id))
}
