package decort

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"

	v1 "github.com/strake-k8s/strake/api/v1"
	"github.com/strake-k8s/strake/internal/importer"
)

func (c converter) pools(f *importer.Field) {
	for i, masters := range f.Get("masters").Items() {
		if i > 0 {
			masters.Reject("is one too many: a cluster has one masters block")
		}
		pool := size(masters)
		pool.Role = v1.RoleControlPlane
		c.add("control", pool, masters)
	}
	// Before release 4 the one workers block had no name.
	first, firstPool := f.Get("wg_name").Text(), ""
	for i, workers := range f.Get("workers").Items() {
		group := workers.Get("name").Text()
		if group == "" && i == 0 {
			group = first
		}
		if name := c.group(group, workers); group == first || first == "" && i == 0 {
			firstPool = name
		}
	}
	if firstPool == "" {
		firstPool = c.group(first, nil)
		c.Comment(importer.At{"pools", firstPool}, "No workers block describes this group, so it has the platform's default size.")
	}
	pool := c.Cluster.Pools[firstPool]
	marks(f, &pool)
	pool.UserData = f.Get("cloud_init").ScreenUserData().Text()
	c.Cluster.Pools[firstPool] = pool
	c.own.FirstPool = firstPool
}

// dropFirstPool leaves firstPool out where it is the default.
func (c converter) dropFirstPool() {
	for _, name := range slices.Sorted(maps.Keys(c.Cluster.Pools)) {
		if pool := c.Cluster.Pools[name]; pool.Role != v1.RoleControlPlane {
			if name == c.own.FirstPool {
				c.own.FirstPool = ""
			}
			return
		}
	}
}

func (c converter) addedGroup(f *importer.Field) {
	name := c.group(f.Get("name").Text(), f)
	if id := f.Get("k8s_id"); id.Text() != "" {
		id.Guess(importer.At{"pools", name}, "the cluster with the id %s is this one", id.Text())
	}
	f.Get("timeouts").Skip("the cluster's time limits hold for its groups too")
	meta(f)
}

// group adds a pool of workers, and returns its name.
func (c converter) group(group string, f *importer.Field) string {
	pool := size(f)
	marks(f, &pool)
	pool.UserData = f.Get("cloud_init").ScreenUserData().Text()
	name := c.add(cmp.Or(importer.Name(group), "workers"), pool, f)
	if group == "" {
		c.Comment(importer.At{"pools", name}, "The input gives the group no name, so this one was chosen.")
	} else if pool.DECORT.GroupName = group; group != name {
		c.Cluster.Pools[name] = pool
	}
	return name
}

func (c converter) add(name string, pool v1.Pool, f *importer.Field) string {
	name = importer.Put(&c.Cluster.Pools, name, pool)
	for _, key := range []string{"num", "cpu", "ram", "disk"} {
		if f.Skipped(key) {
			c.Comment(importer.At{"pools", name}, "Check the size: %s cannot be worked out offline, so it has its default.", key)
		}
	}
	return name
}

// size reads a block, or a decort_k8s_wg, whose storage has other names.
func size(f *importer.Field) v1.Pool {
	pool := v1.Pool{Count: new(1)}
	if num := f.Get("num"); num != nil {
		pool.Count = new(num.Int())
	}
	pool.Machine = v1.Machine{Memory: importer.MiB(f.Get("ram").Int()), RootDisk: importer.GiB(f.Get("disk").Int())}
	if cpu := f.Get("cpu").Int(); cpu != 0 {
		pool.Machine.CPU = v1.Quantity(strconv.Itoa(cpu))
	}
	if pool.DECORT.StorageEndpointID = cmp.Or(f.Get("sep_id"), f.Get("worker_sep_id")).Int(); pool.DECORT.StorageEndpointID != 0 {
		pool.DECORT.StoragePool = cmp.Or(f.Get("sep_pool"), f.Get("worker_sep_pool")).Text()
	} else if storage := cmp.Or(f.Get("sep_pool"), f.Get("worker_sep_pool")); storage.Text() != "" {
		storage.Skip("it needs the id of its storage endpoint")
	}
	return pool
}

// marks adds labels, annotations and taints, which are all lists of KEY=VALUE.
func marks(f *importer.Field, pool *v1.Pool) {
	for key, to := range map[string]*map[string]string{"labels": &pool.Labels, "annotations": &pool.Annotations} {
		for _, pair := range f.Get(key).Items() {
			name, value, _ := strings.Cut(pair.Text(), "=")
			name, value = strings.TrimSpace(name), strings.TrimSpace(value)
			switch earlier, taken := (*to)[name]; {
			case name == "":
			case importer.IsSecret(name, value):
				pair.Skip(importer.SecretReason)
			case taken && earlier != value:
				pair.Skip("the group has another value for %s", name)
			default:
				importer.Set(to, name, value)
			}
		}
	}
	for _, taint := range f.Get("taints").Items() {
		if text := taint.Text(); !strings.Contains(text, ":") {
			taint.Skip("a taint needs an effect, as in KEY=VALUE:NoSchedule")
		} else if !slices.Contains(pool.Taints, text) {
			pool.Taints = append(pool.Taints, text)
		}
	}
}
