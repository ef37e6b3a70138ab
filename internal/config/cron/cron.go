// Package cron reads schedules of five fields, in UTC.
package cron

import (
	"errors"
	"strings"
	"time"

	"github.com/robfig/cron/v3"
)

// Schedule is a set of minutes.
type Schedule struct{ parsed cron.Schedule }

// Parse refuses a schedule that never comes.
func Parse(text string) (Schedule, error) {
	// The library would take a time zone in front.
	if len(strings.Fields(text)) != 5 || strings.Contains(text, "=") {
		return Schedule{}, errors.New("it needs five fields: minute, hour, day, month and weekday")
	}
	parsed, err := cron.NewParser(cron.Minute | cron.Hour | cron.Dom | cron.Month | cron.Dow).Parse(text)
	if err != nil && strings.Contains(strings.Fields(text)[4], "7") {
		return Schedule{}, errors.New("its weekdays go from 0, which is Sunday, to 6")
	} else if err != nil {
		return Schedule{}, err
	}
	s := Schedule{parsed}
	if s.Next(time.Unix(0, 0)).IsZero() {
		return Schedule{}, errors.New("there is no such day")
	}
	return s, nil
}

// Next returns the first time after t.
func (s Schedule) Next(t time.Time) time.Time { return s.parsed.Next(t.UTC()) }

// Last returns the latest time that is after since and not after now, or zero if there is none.
func (s Schedule) Last(since, now time.Time) (last time.Time) {
	// Looking back in growing steps spares a frequent schedule the walk through all its times.
	for span, from := time.Minute, now; last.IsZero() && from.After(since); span *= 2 {
		from = now.Add(-span)
		for t := s.Next(from); !t.IsZero() && !t.After(now); t = s.Next(t) {
			last = t
		}
	}
	if !last.After(since) {
		return time.Time{}
	}
	return last
}
