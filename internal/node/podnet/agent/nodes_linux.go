package agent

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"log"
	"maps"
	"math/rand/v2"
	"net/netip"
	"net/url"
	"strconv"
	"time"

	"github.com/strake-k8s/strake/internal/node/system"
)

const (
	nodesPath = "/api/v1/nodes"
	// The delay after a failure grows slowly, because a new node is not Ready until its agent has read the API.
	minDelay, maxDelay = 250 * time.Millisecond, 15 * time.Second
	// A watch that lasts this long shows that the API works again.
	stableWatch = 10 * time.Second
	watchLength = 5 * time.Minute
)

// node is what the pod network needs of a Node. A value that the Node lacks is invalid.
type node struct {
	podCIDR netip.Prefix
	address netip.Addr
}

type metadata struct{ Name, ResourceVersion, Continue string }

type nodeObject struct {
	Metadata metadata
	Spec     struct{ PodCIDR string }
	Status   json.RawMessage
	// Message is that of the Status object in an ERROR event.
	Message string
}

// node drops values that cannot be used. A node names its own address, and a bad one must not fail the others.
func (o nodeObject) node() node {
	cidr, _ := netip.ParsePrefix(o.Spec.PodCIDR)
	n := node{podCIDR: ipv4CIDR(cidr)}
	var status struct {
		Addresses []struct{ Type, Address string }
	}
	_ = json.Unmarshal(o.Status, &status)
	for _, listed := range status.Addresses {
		address, _ := netip.ParseAddr(listed.Address)
		if listed.Type == "InternalIP" && address.Is4() && !address.IsUnspecified() && !address.IsMulticast() {
			n.address = address
			break
		}
	}
	return n
}

// nodeWatch follows the cluster's Nodes.
type nodeWatch struct {
	nodes map[string]node
	// version is where a watch resumes. It is empty when the Nodes have to be listed first.
	version string
	// began is when the API server accepted the last watch.
	began   time.Time
	updates chan map[string]node
}

// watchNodes keeps the newest set of Nodes in updates, which has room for one. While the API is down it sends nothing.
func watchNodes(ctx context.Context, updates chan map[string]node) {
	w := nodeWatch{updates: updates}
	for delay := minDelay; ctx.Err() == nil; {
		if !joined() {
			delay, w.version = minDelay, ""
			_ = system.Sleep(ctx, minDelay)
			continue
		}
		w.began = time.Time{}
		if err := w.follow(ctx); err != nil && ctx.Err() == nil {
			log.Printf("cannot watch the Nodes, so the routes stay as they are: %v", err)
			w.version = ""
		}
		if !w.began.IsZero() && time.Since(w.began) > stableWatch {
			delay = minDelay
		}
		// The jitter keeps all nodes from calling at once on an API server that has just come back.
		_ = system.Sleep(ctx, delay/2+rand.N(delay/2))
		delay = min(delay+delay/3, maxDelay)
	}
}

// joined reports whether kubeadm has done its work. Until then there may be no API, and failures would only build up
// a delay.
func joined() bool {
	return system.Exists(kubeconfigPath) && (!system.Exists("/var/lib/strake/kubeadm/began") || system.Exists("/var/lib/strake/kubeadm/done"))
}

func (w *nodeWatch) publish() {
	select {
	case <-w.updates:
	default:
	}
	w.updates <- maps.Clone(w.nodes)
}

// follow returns nil when the API server ends the watch in its time.
func (w *nodeWatch) follow(ctx context.Context) error {
	api, err := newClient()
	if err != nil {
		return err
	}
	defer api.http.CloseIdleConnections()
	length := watchLength + rand.N(watchLength)
	ctx, cancel := context.WithTimeout(ctx, length+time.Minute)
	defer cancel()
	if w.version == "" {
		if err := w.list(ctx, api); err != nil {
			return err
		}
	}
	return api.get(ctx, nodesPath, url.Values{
		"watch": {"true"}, "allowWatchBookmarks": {"true"}, "resourceVersion": {w.version}, "timeoutSeconds": {strconv.Itoa(int(length.Seconds()))},
	}, w.readEvents)
}

// list publishes nothing before it has every page, since a Node that is left out loses its route.
func (w *nodeWatch) list(ctx context.Context, api *client) error {
	nodes := map[string]node{}
	for query := (url.Values{"limit": {"100"}}); ; {
		var page struct {
			Metadata metadata
			Items    []nodeObject
		}
		if err := api.get(ctx, nodesPath, query, func(body *json.Decoder) error { return body.Decode(&page) }); err != nil {
			return err
		}
		for _, object := range page.Items {
			nodes[object.Metadata.Name] = object.node()
		}
		if page.Metadata.Continue == "" {
			w.nodes, w.version = nodes, page.Metadata.ResourceVersion
			w.publish()
			return nil
		}
		query.Set("continue", page.Metadata.Continue)
	}
}

func (w *nodeWatch) readEvents(body *json.Decoder) error {
	w.began = time.Now()
	for {
		var event struct {
			Type   string
			Object nodeObject
		}
		if err := body.Decode(&event); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		name := event.Object.Metadata.Name
		switch event.Type {
		case "ERROR":
			return errors.New(event.Object.Message)
		case "DELETED":
			delete(w.nodes, name)
			w.publish()
		case "ADDED", "MODIFIED":
			if n := event.Object.node(); n != w.nodes[name] {
				w.nodes[name] = n
				w.publish()
			}
		}
		w.version = event.Object.Metadata.ResourceVersion
	}
}
