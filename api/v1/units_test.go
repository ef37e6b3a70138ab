package v1

import (
	"testing"
	"time"
)

func TestQuantity(t *testing.T) {
	for q, want := range map[Quantity]int64{
		"2": 2, "500m": 1, "1.5Ki": 1536, "20Gi": 20 << 30, "20GiB": 20 << 30, "20GB": 20e9, "512B": 512, "1e3": 1000,
	} {
		if got := q.Value(); got != want {
			t.Errorf("%s is %d, want %d", q, got, want)
		}
	}
	if got := Quantity("1.5").Milli(); got != 1500 {
		t.Errorf("1.5 is %dm", got)
	}
	for _, q := range []Quantity{"", "B", "20 Gi", "20gb", "1,5Gi", "1e999999999", "1e-999999999"} {
		if _, err := q.Parse(); err == nil || q.Value() != 0 {
			t.Errorf("%q is taken for %d", q, q.Value())
		}
	}
}

func TestDuration(t *testing.T) {
	for d, want := range map[Duration]time.Duration{"1h30m": 90 * time.Minute, "500ms": time.Second / 2, "": 0, "5": 0} {
		if got := d.Value(); got != want {
			t.Errorf("%q is %s, want %s", d, got, want)
		}
	}
}
