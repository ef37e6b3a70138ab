package release

import (
	"strconv"
	"strings"
	"testing"
	"time"
)

func TestRowsAreCompleteAndFollowEachOther(t *testing.T) {
	for i, r := range table {
		for _, value := range []string{r.Etcd, r.CoreDNS, r.Pause, r.Busybox, r.Runtime.Containerd, r.Runtime.Runc,
			r.Runtime.CNIPlugins, r.OldestContainerd, r.Charts.Cilium, r.Charts.Calico, r.Charts.Flannel} {
			if value == "" {
				t.Errorf("%s lacks a version: %+v", r.Minor, r)
			}
		}
		if found, err := For(r.Patch); err != nil || found.Minor != r.Minor {
			t.Errorf("the patch release %s of %s gives %s, %v", r.Patch, r.Minor, found.Minor, err)
		}
		if i == 0 {
			continue
		}
		before := table[i-1]
		if numbers(r.Minor)[1] != numbers(before.Minor)[1]+1 || !r.EndOfLife.After(before.EndOfLife) {
			t.Errorf("%s does not follow %s", r.Minor, before.Minor)
		}
		etcd, etcdBefore := strings.TrimSuffix(r.Etcd, "-0"), strings.TrimSuffix(before.Etcd, "-0")
		// Within one minor version of etcd, the row before must not be ahead. Across two, it must have the floor.
		low, high := etcdBefore, etcd
		if Compare(etcd, etcdBefore) > 0 {
			low, high = r.EtcdFloor, etcdBefore
		}
		if Compare(low, high) != 0 || patch(low) > patch(high) {
			t.Errorf("etcd cannot go from %s to %s in %s, whose floor is %q", etcdBefore, etcd, r.Minor, r.EtcdFloor)
		}
	}
}

func patch(version string) int {
	n, _ := strconv.Atoi(version[strings.LastIndex(version, ".")+1:])
	return n
}

func TestVersionsOutsideTheTableAreRefusedByName(t *testing.T) {
	next := "1." + strconv.Itoa(numbers(Newest().Minor)[1]+1)
	for version, want := range map[string]string{
		next + ".0":    next + " is newer than this Strake, which installs " + Range(),
		"2.0.0":        "2.0 is newer",
		"1.31.9":       "1.31 is older",
		"1.4.0":        "1.4 is older",
		Newest().Minor: "add the patch release, as in " + Newest().Patch,
		"1.37.02":      "is not a full version",
		"1.37.0-rc.1":  "is not a full version",
		"":             "is not a full version",
	} {
		if _, err := For(version); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", version, err, want)
		}
	}
}

func TestWarningStartsSixtyDaysBeforeTheEnd(t *testing.T) {
	for _, c := range []struct {
		calendar      Calendar
		version       string
		now           time.Time
		want, advises string
	}{
		{Kubeadm, "1.35.4", day(2026, time.December, 30).Add(-time.Second), "", ""},
		{Kubeadm, "1.35.4", day(2026, time.December, 30), "1.35 reaches its end of life on 2027-02-28", "Use " + Newest().Patch},
		{Kubeadm, "v1.35.4", day(2027, time.February, 28), "1.35 reached its end of life on 2027-02-28", "one minor version at a time"},
		{Kubeadm, Newest().Patch, Newest().EndOfLife, "reached", "newer Strake"},
		{OnEKS, "1.35", day(2027, time.January, 2), "", ""},
		{OnEKS, "1.35", day(2027, time.February, 1), "1.35 ends on 2027-03-27", "Use " + NewestOnEKS().Minor + " "},
		{OnEKS, "1.34", day(2027, time.January, 2), "1.34 ended on 2026-12-02", "ends on 2027-12-02"},
		{OnEKS, "1.34", day(2028, time.January, 2), "1.34 ended on 2026-12-02", "extended support on 2027-12-02"},
		{OnEKS, "1.30", day(2027, time.January, 2), "1.30 ended before", "upgrades those that exist"},
		{OnEKS, "1.99", day(2099, time.January, 2), "", ""},
		{OnPlatform, "1.26.15", day(2027, time.January, 2), "1.26 reached its end of life before", "cannot upgrade"},
		{OnPlatform, "", day(2027, time.January, 2), "", ""},
	} {
		got := c.calendar.Warning(c.version, c.now)
		if (got == "") != (c.want == "") || !strings.Contains(got, c.want) || !strings.Contains(got, c.advises) {
			t.Errorf("%s on %s: got %q, want %q and %q", c.version, c.now, got, c.want, c.advises)
		}
	}
}
