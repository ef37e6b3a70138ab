package cron

import (
	"testing"
	"time"
)

func TestTheLastTimeIsInUTCAndAfterTheStart(t *testing.T) {
	now := time.Date(2027, 3, 10, 3, 30, 20, 0, time.FixedZone("east", 3600))
	for _, c := range []struct {
		schedule string
		ago      time.Duration
		want     string
	}{
		{"* * * * *", 9000 * time.Hour, "2027-03-10 02:30:00"},
		{"0 3 * * *", 9000 * time.Hour, "2027-03-09 03:00:00"},
		{"0 3 * * *", 23 * time.Hour, "0001-01-01 00:00:00"},
		{"0 0 1 jan *", 9000 * time.Hour, "2027-01-01 00:00:00"},
		{"0 0 1 * mon", 9000 * time.Hour, "2027-03-08 00:00:00"},
	} {
		s, err := Parse(c.schedule)
		if err != nil {
			t.Fatal(err)
		}
		if got := s.Last(now.Add(-c.ago), now).Format(time.DateTime); got != c.want {
			t.Errorf("%s since %s ago: %s, not %s", c.schedule, c.ago, got, c.want)
		}
	}
}
