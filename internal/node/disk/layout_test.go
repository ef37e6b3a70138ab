package disk

import (
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"

	v1 "github.com/strake-k8s/strake/api/v1"
	"github.com/strake-k8s/strake/internal/config"
)

// Each round changes the file and the disk at random, and carries on from the layout if there is one.
func TestArrangeNeverMovesShrinksOrOverlaps(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	arranged := 0
	for range 300 {
		size := 64*mib + random.Int64N(mib/defaultSector)*defaultSector
		var existing []partition
		for range 10 {
			size += random.Int64N(16) * mib
			volumes := randomVolumes(random, existing)
			placed, err := arrange(volumes, existing, size)
			if err != nil {
				continue
			}
			arranged++
			checkLayout(t, volumes, existing, placed, size)
			existing = placed
		}
	}
	if arranged < 1000 {
		t.Errorf("only %d layouts fitted", arranged)
	}
}

func randomVolumes(random *rand.Rand, existing []partition) []volume {
	var volumes []volume
	rest := random.IntN(8)
	for i := range 5 {
		v := volume{name: strconv.Itoa(i), entry: strconv.Itoa(i)}
		old, exists := find(existing, v.entry)
		if v.size = old.size; !exists || random.IntN(5) == 0 {
			v.size += (1 + random.Int64N(12)) * mib
		}
		if i == rest {
			v.size = 0
		}
		if random.IntN(4) != 0 {
			volumes = append(volumes, v)
		}
	}
	return volumes
}

func checkLayout(t *testing.T, volumes []volume, existing, placed []partition, size int64) {
	t.Helper()
	for i, p := range placed {
		old, existed := find(existing, p.guid)
		moved := existed && (p.n != old.n || p.start != old.start || p.size < old.size)
		wrong := p.size <= 0 || volumes[i].size != 0 && p.size != volumes[i].size
		outside := p.start < mib || p.start%mib != 0 || p.end() > size-mib
		overlaps := slices.ContainsFunc(placed[:i], func(o partition) bool { return o.n == p.n || o.start < p.end() && p.start < o.end() })
		if moved || wrong || outside || overlaps {
			t.Fatalf("%v on %d bytes with %v became %v", volumes, size, existing, placed)
		}
	}
	if again, err := arrange(volumes, placed, size); err != nil || !slices.Equal(again, placed) {
		t.Fatalf("%v became %v, %v", placed, again, err)
	}
}

// With other ids, every disk in use would count as someone else's, and wipe: true would erase it.
func TestIdsNeverChange(t *testing.T) {
	d := wanted(Spec{Cluster: "demo", Node: config.Node{Name: "n", Node: v1.Node{Settings: v1.Settings{
		Disks: map[string]v1.Disk{"data": {Partitions: map[string]v1.Partition{"a": {}}}},
	}}}})[0]
	got := []string{d.id, d.volumes[0].entry, d.volumes[0].id}
	if want := []string{"bc94fd9b-9d59-8794-ad45-57e8b32edc4c", "89da4674-2218-8694-8eda-64ea0a8b1331", "2cedba93-1f8a-81a9-b849-8ad01c968839"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
