package apiclient

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"log"
	"maps"
	"math/rand/v2"
	"net/url"
	"reflect"
	"strconv"
	"sync"
	"time"

	"github.com/strake-k8s/strake/internal/node/system"
)

const (
	// The delay after a failure grows slowly, because a new node is not Ready until its agent has read the API.
	minDelay, maxDelay = 250 * time.Millisecond, 15 * time.Second
	// A watch that lasts this long shows that the API works again.
	stableWatch = 10 * time.Second
	watchLength = 5 * time.Minute
	pageSize    = "250"
)

// Metadata is as much of an object's as the daemons read.
type Metadata struct {
	Name, Namespace, UID, ResourceVersion string
	Labels                                map[string]string
}

// Key is an object's name, after its namespace and a slash if it has one.
func (m Metadata) Key() string {
	if m.Namespace == "" {
		return m.Name
	}
	return m.Namespace + "/" + m.Name
}

// Object is the JSON form of a kind, of which a Cache keeps only a V.
type Object[V any] interface {
	// Reduce returns false for an object that does not matter.
	Reduce() (metadata Metadata, value V, keep bool)
}

// Source is a list to follow.
type Source struct {
	Connect Connect
	// Path is that of the list, and Fields its field selector, if it has one.
	Path, Fields string
	// Changed gets a value, unless it is full, whenever the cache has changed.
	Changed chan<- struct{}
}

// Cache has a list's objects by their keys. While the API is down it stays as it is.
type Cache[V any] struct {
	mu sync.Mutex
	// items is nil until the first list is complete.
	items map[string]V
}

// Items returns a copy, or nil if the list has not been read yet.
func (c *Cache[V]) Items() map[string]V {
	c.mu.Lock()
	defer c.mu.Unlock()
	return maps.Clone(c.items)
}

// Follow keeps a cache up to date until ctx ends.
func Follow[O Object[V], V any](ctx context.Context, source Source) *Cache[V] {
	w := &watch[O, V]{Source: source}
	go w.run(ctx)
	return &w.cache
}

type watch[O Object[V], V any] struct {
	Source
	cache Cache[V]
	// version is where a watch resumes. It is empty when the objects have to be listed first.
	version string
	// began is when the API server accepted the last watch.
	began time.Time
}

func (w *watch[O, V]) run(ctx context.Context) {
	for delay := minDelay; ctx.Err() == nil; {
		w.began = time.Time{}
		switch err := w.follow(ctx); {
		case errors.Is(err, ErrNotJoined):
			delay, w.version = minDelay, ""
		case err != nil && ctx.Err() == nil:
			log.Printf("cannot watch %s, so what was last read still holds: %v", w.Path, err)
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

// follow returns nil when the API server ends the watch in its time.
func (w *watch[O, V]) follow(ctx context.Context) error {
	api, err := w.Connect()
	if err != nil {
		return err
	}
	defer api.Close()
	length := watchLength + rand.N(watchLength)
	ctx, cancel := context.WithTimeout(ctx, length+time.Minute)
	defer cancel()
	if w.version == "" {
		if err := w.list(ctx, api); err != nil {
			return err
		}
	}
	return api.do(ctx, "GET", w.path(url.Values{
		"watch": {"true"}, "allowWatchBookmarks": {"true"}, "resourceVersion": {w.version}, "timeoutSeconds": {strconv.Itoa(int(length.Seconds()))},
	}), nil, w.readEvents)
}

func (w *watch[O, V]) path(query url.Values) string {
	if w.Fields != "" {
		query.Set("fieldSelector", w.Fields)
	}
	return w.Path + "?" + query.Encode()
}

type page[O any] struct {
	Metadata struct{ ResourceVersion, Continue string }
	Items    []O
}

// list changes the cache only once it has every page, since an object that is left out counts as deleted.
func (w *watch[O, V]) list(ctx context.Context, api *Client) error {
	items := map[string]V{}
	for query := (url.Values{"limit": {pageSize}}); ; {
		page, err := Get[page[O]](ctx, api, w.path(query))
		if err != nil {
			return err
		}
		for _, object := range page.Items {
			if metadata, value, keep := object.Reduce(); keep {
				items[metadata.Key()] = value
			}
		}
		if page.Metadata.Continue == "" {
			w.version = page.Metadata.ResourceVersion
			w.change(func() { w.cache.items = items })
			return nil
		}
		query.Set("continue", page.Metadata.Continue)
	}
}

func (w *watch[O, V]) change(edit func()) {
	w.cache.mu.Lock()
	edit()
	w.cache.mu.Unlock()
	select {
	case w.Changed <- struct{}{}:
	default:
	}
}

func (w *watch[O, V]) readEvents(body *json.Decoder) error {
	w.began = time.Now()
	for {
		var event struct {
			Type   string
			Object json.RawMessage
		}
		if err := body.Decode(&event); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if event.Type == "ERROR" {
			refusal := &StatusError{}
			return errors.Join(json.Unmarshal(event.Object, refusal), refusal)
		}
		var object O
		if err := json.Unmarshal(event.Object, &object); err != nil {
			return err
		}
		metadata, value, keep := object.Reduce()
		// Only this goroutine writes the items, so it reads them without the lock.
		switch old, had := w.cache.items[metadata.Key()]; {
		case event.Type == "BOOKMARK":
		case event.Type == "DELETED" || !keep:
			if had {
				w.change(func() { delete(w.cache.items, metadata.Key()) })
			}
		case !had || !reflect.DeepEqual(old, value):
			w.change(func() { w.cache.items[metadata.Key()] = value })
		}
		w.version = metadata.ResourceVersion
	}
}
