package provider

import (
	"strings"
	"testing"
)

func TestOnlyAPlanThatOpensAServiceToMostOfTheInternetIsWarnedOf(t *testing.T) {
	for _, c := range []struct {
		before, after string
		warns         bool
	}{
		{"", "0.0.0.0/0", true},
		{"", "::/0", true},
		{"", "2000::/3", true},
		{"", "0.0.0.0/2 64.0.0.0/2 128.0.0.0/2 192.0.0.0/3", true},
		{"", "1.0.0.0-223.255.255.255", true},
		{"198.51.100.7", "0.0.0.0/0", true},
		{"0.0.0.0/0", "0.0.0.0/0 ::/0", true},
		{"0.0.0.0/1", "0.0.0.0/0", true},
		{"0.0.0.0/0", "0.0.0.0/1 128.0.0.0/1", false},
		{"0.0.0.0/0", "0.0.0.0/1", false},
		{"", "10.0.0.0/8 198.51.100.7 2001:db8::/32 8000::/1 sg-1", false},
		{"", "0.0.0.0/2 0.0.0.0/2 0.0.0.0/3", false},
	} {
		var e Exposure
		e.Compare(SSH, "web-1", strings.Fields(c.before), strings.Fields(c.after))
		if got := e.Warnings(); (len(got) > 0) != c.warns {
			t.Errorf("from %q to %q: %q", c.before, c.after, got)
		}
	}
}
